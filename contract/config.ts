import { z } from 'zod';
import { definitionSchema } from './agent-definition.ts';
import { milliseconds } from './duration.ts';
import { LaunchFailure } from './failure.ts';
import { isLoopback, isSafeForTokens } from './forge.ts';
import { parse } from './parse.ts';
import { profileName, profileSchema } from './profile.ts';
import { durationSchema, variableName } from './request.ts';
import { SIZE } from './size.ts';

const period = (byDefault: string) =>
  durationSchema.refine((duration) => milliseconds(duration) > 0, 'must be more than zero.').default(byDefault);

const size = (byDefault: string) =>
  z.string().regex(SIZE, 'must be a size with a unit, such as 500MB or 20GB.').default(byDefault);

const file = z.string().regex(/^\//, 'must be an absolute path.');

const apiUrl = z
  .string()
  .refine(isSafeForTokens, 'must be an https address with no user in it, such as https://git.example.com/api/v3.');

/** Refines a mapping that must have exactly one of these fields. */
function oneOf(...fields: string[]) {
  const isMet = (value: object) => fields.filter((field) => field in value).length === 1;
  return [isMet, `must have exactly one of ${fields.join(', ')}.`] as const;
}

const sourceSchema = z
  .strictObject({
    host: z
      .string()
      .regex(
        /^(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?$/i,
        'must be a host name with no scheme and no path, such as github.com or git.example.com:8443.',
      ),
    apiUrl: apiUrl.optional(),
    username: z
      .string()
      .regex(/^[^\s:]+$/, 'must be one word.')
      .default('x-access-token'),
    app: z
      .strictObject({
        id: z.string().regex(/^[\w.]+$/, "must be the App's id or client id."),
        privateKeyFile: file,
        apiUrl: apiUrl.optional(),
        permissions: z.record(z.string(), z.enum(['read', 'write'])).optional(),
      })
      .optional(),
    tokenEnv: variableName.optional(),
    tokenFile: file.optional(),
    tokenCommand: z
      .union([z.string(), z.array(z.string()).min(1)], 'must be a shell command, or a program and its arguments.')
      .optional(),
  })
  .refine(...oneOf('app', 'tokenEnv', 'tokenFile', 'tokenCommand'));

const ownerSchema = z
  .strictObject({ tokenEnv: variableName.optional(), tokenFile: file.optional() })
  .refine(...oneOf('tokenEnv', 'tokenFile'));

const gatewaySchema = z
  .strictObject({
    host: z.string().default('127.0.0.1'),
    port: z.int().min(0).max(65535).default(0),
    /** Where clients reach it. */
    url: z
      .string()
      .max(200)
      .refine((url) => isSafeForTokens(url) && !/\s/.test(url), 'must be an https address, or one on loopback.')
      .optional(),
    tls: z.strictObject({ certFile: file, keyFile: file }).optional(),
  })
  .refine(({ host, url, tls }) => (tls ?? url) !== undefined || isLoopback(host), {
    path: ['host'],
    error: 'is not loopback, so the gateway needs `tls`, or the `url` of a proxy that has it.',
  });

const configSchema = z.strictObject({
  agents: z.record(z.string(), definitionSchema).default({}),
  executors: z
    .record(profileName, profileSchema)
    // They are part of the worker's identity in Temporal.
    .refine((profiles) => Object.keys(profiles).join().length <= 500, 'has names of more than 500 characters in all.')
    .default({}),
  credentials: z.array(sourceSchema).default([]),
  secrets: z.array(variableName).default([]),
  owners: z.record(z.string(), ownerSchema).default({}),
  cache: z.strictObject({ maxSize: size('20GB') }).prefault({}),
  spares: z.strictObject({ count: z.int().min(0).max(100).default(1), max: z.int().min(0).default(10) }).prefault({}),
  maxLaunches: z.int().min(0).optional(),
  minFreeDisk: size('1GB'),
  gateway: gatewaySchema.prefault({}),
  monitor: z.strictObject({ host: z.string().default('127.0.0.1'), port: z.int().min(1).max(65535) }).optional(),
  timing: z
    .strictObject({
      heartbeat: period('10s'),
      hostLost: period('10m'),
      provision: period('10m'),
      gitStall: period('10m'),
      stopGrace: period('5s'),
      workerWait: period('1m'),
      drain: durationSchema.default('5s'),
    })
    .prefault({}),
});

/** A worker's settings, with their defaults filled in. */
export type Config = z.infer<typeof configSchema>;

/** A worker's settings, as in `config.yaml`. */
export type ConfigInput = z.input<typeof configSchema>;

/** Where the tokens for one host come from. */
export type CredentialSource = z.infer<typeof sourceSchema>;

export function parseConfig(input: unknown, source: string): Config {
  return parse(configSchema, input, ({ field, problem, hint }) => invalidConfig(source, `${field} ${problem}`, hint));
}

export function invalidConfig(source: string, problem: string, hint?: string): LaunchFailure {
  return new LaunchFailure('INVALID_CONFIG', `${source}: ${problem.trim()}`, { hint });
}

/** The variables that a configuration names. They are the worker's own. */
export function variablesIn({ agents, credentials, executors, owners, secrets }: Config): string[] {
  return [
    ...[...credentials, ...Object.values(owners)].flatMap(({ tokenEnv }) => tokenEnv ?? []),
    ...Object.values(agents).flatMap(({ keys = [] }) => keys),
    ...Object.values(executors).flatMap(({ gitTokenEnv }) => gitTokenEnv ?? []),
    ...Object.values(executors).flatMap((profile) => (profile.type === 'sprites' ? profile.tokenEnv : [])),
    ...secrets,
  ];
}
