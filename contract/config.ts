import { z } from 'zod';
import { milliseconds } from './duration.ts';
import { LaunchFailure } from './failure.ts';
import { parse } from './parse.ts';
import { durationSchema } from './request.ts';

const period = (byDefault: string) =>
  durationSchema.refine((duration) => milliseconds(duration) > 0, 'must be more than zero.').default(byDefault);

const configSchema = z.strictObject({
  gateway: z
    .strictObject({ host: z.string().default('127.0.0.1'), port: z.int().min(0).max(65535).default(0) })
    .prefault({}),
  timing: z
    .strictObject({
      heartbeat: period('10s'),
      hostLost: period('10m'),
      gitStall: period('10m'),
      stopGrace: period('5s'),
    })
    .prefault({}),
});

/** A worker's settings, with their defaults filled in. */
export type Config = z.infer<typeof configSchema>;

/** A worker's settings, as in `config.yaml`. */
export type ConfigInput = z.input<typeof configSchema>;

export function parseConfig(input: unknown, source: string): Config {
  return parse(configSchema, input, ({ field, problem, hint }) => invalidConfig(source, `${field} ${problem}`, hint));
}

export function invalidConfig(source: string, problem: string, hint?: string): LaunchFailure {
  return new LaunchFailure('INVALID_CONFIG', `${source}: ${problem.trim()}`, { hint });
}
