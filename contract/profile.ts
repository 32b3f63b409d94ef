import { z } from 'zod';
import { isSafeForTokens } from './forge.ts';
import { text, variableName } from './request.ts';

/** It becomes an argument of the user's `docker`, `ssh` or `kubectl`. */
const word = text.regex(/^[^\s-]\S*$/, 'must be one word, and not start with "-".');
const folder = text.regex(/^(?:\/|~\/)[^\n]*$/, 'must be an absolute path, or start with "~/".');

const common = {
  /** Slipway's folder there. */
  root: folder.optional(),
  /** Folders to put first on the PATH there. */
  path: z.array(text.regex(/^\/[^\n:]*$/, 'must be an absolute path.')).optional(),
  /** Who asks origin for the commits. Default: the worker, which then sends them. */
  fetch: z.enum(['worker', 'executor']).optional(),
  /** The worker's variable with a plain token for origin, in place of a lease. */
  gitTokenEnv: variableName.optional(),
};

/** More arguments for `docker run`, `ssh` or `kubectl`. */
const options = z.array(text).optional();

const dockerSchema = z.strictObject({
  type: z.literal('docker'),
  image: word,
  user: word.optional(),
  network: word.optional(),
  cpus: text.regex(/^\d*\.?\d+$/, 'must be a number, such as 2 or 0.5.').optional(),
  memory: text.regex(/^\d*\.?\d+ ?(?:[kmgt]i?)?b?$/i, 'must be a size, such as 512m or 4g.').optional(),
  mounts: z
    .array(text.regex(/^[^:]+:\/[^:]*(?::[\w,]+)?$/, 'must be SOURCE:/TARGET, or SOURCE:/TARGET:ro.'))
    .optional(),
  options,
  ...common,
});

const sshSchema = z.strictObject({ type: z.literal('ssh'), host: word, options, ...common });

const quantities = z.record(z.string(), text).optional();

const kubernetesSchema = z.strictObject({
  type: z.literal('kubernetes'),
  image: word,
  context: text.optional(),
  namespace: word.optional(),
  resources: z.strictObject({ requests: quantities, limits: quantities }).optional(),
  /** Merged into the pod's `spec`. The API server checks it. */
  pod: z.record(z.string(), z.unknown()).optional(),
  options,
  ...common,
  root: text.regex(/^\//, 'must be an absolute path.').optional(),
});

const spritesSchema = z.strictObject({
  type: z.literal('sprites'),
  tokenEnv: variableName,
  apiUrl: z.string().refine(isSafeForTokens, 'must be an https address with no user in it.').optional(),
  ...common,
});

export const profileSchema = z.discriminatedUnion(
  'type',
  [dockerSchema, sshSchema, kubernetesSchema, spritesSchema],
  'must be docker, ssh, kubernetes or sprites.',
);

export const profileName = z
  .string()
  .regex(/^[A-Za-z\d][\w.-]{0,59}$/, 'must be letters, digits, ".", "_" and "-".')
  .regex(/^(?!(?:local|worktree)$)/, 'is a built-in executor.');

/** A remote executor, as the worker's configuration describes it. */
export type Profile = z.infer<typeof profileSchema>;
export type DockerProfile = z.infer<typeof dockerSchema>;
export type SshProfile = z.infer<typeof sshSchema>;
export type KubernetesProfile = z.infer<typeof kubernetesSchema>;
export type SpritesProfile = z.infer<typeof spritesSchema>;
