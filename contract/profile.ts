import * as z from 'zod';
import { sizeSchema, text, variableName } from './fields.ts';
import { isSafeForTokens } from './forge.ts';
import { egressSchema } from './network.ts';
import { strictObject } from './object-schemas.ts';

/** A value that becomes one argument of `docker`, `ssh` or `kubectl`, and must not be read as an option. */
const argument = text.regex(/^[^\s-]\S*$/, 'must be one word, and not start with "-".');
const folder = text.regex(/^(?:\/|~\/)[^\n]*$/, 'must be an absolute path, or start with "~/".');

const common = {
  /**
   * Slipway's folder on the remote machine: an absolute path, or one that starts with `~/`. If it is on a shared mount,
   * every launch with that mount can read and change the others.
   * @default `~/.slipway` over SSH; otherwise `/var/tmp/slipway`, or `/tmp/slipway` if that cannot be used
   */
  root: folder.optional(),
  /**
   * Folders to put first on the remote machine's PATH, such as the one that contains Node.
   * @default []
   */
  path: z.array(text.regex(/^\/[^\n:]*$/, 'must be an absolute path.')).optional(),
  /**
   * Who fetches from origin. The `worker` fetches and then sends the commits that the machine lacks. With `executor`,
   * the machine clones by itself, which is faster if it is nearer to origin.
   * @default 'worker'
   */
  fetch: z.enum(['worker', 'executor']).optional(),
  /**
   * The name of the worker's environment variable that holds a token for origin. Git and gh on the machine get that
   * token directly, instead of requesting one through a lease. A pull request's scripts never get it.
   * @default none
   */
  gitTokenEnv: variableName.optional(),
};

const options = z.array(text).optional();

const proxied = {
  /**
   * Gives each launch the launch proxy: model keys stay on the worker's host, and `budget` works.
   * @default false
   */
  proxy: z.boolean().optional(),
  /**
   * The default hosts of a launch, and the most that a request may list. It needs a network that only the proxy leads
   * out of.
   * @default no hosts, and no ceiling
   */
  egress: egressSchema.optional(),
};

/** Replaces the worker's `cache.share` for this executor. */
const cache = strictObject({
  /**
   * Whether the mirror's packs are mounted read-only, instead of being copied. Docker's engine must be on the worker's host.
   * @default the worker's `cache.share`
   */
  share: z.boolean().optional(),
}).optional();

const size = sizeSchema.optional();

const sandboxSchema = strictObject({
  /** Runs each launch in its own bubblewrap sandbox on the worker's host, behind the launch proxy. */
  type: z.literal('sandbox'),
  /**
   * More files and folders of the host that a launch can read, such as a toolchain. A socket in them can be used.
   * @default []
   */
  read: z.array(folder).optional(),
  /**
   * Folders of the host that a launch can write to. Every launch of the profile can change what the others find there.
   * @default []
   */
  write: z.array(folder).optional(),
  /**
   * For a worker that is root: the user that launches run as, as a name, `UID` or `UID:GID`. It cannot be root.
   * @default 65534, which is `nobody`
   */
  user: argument.optional(),
  /** Resource limits. */
  limits: strictObject({
    /**
     * How many processes and threads one sandbox may have.
     * @default 4096
     */
    processes: z.int().min(64, 'must be 64 or more: threads count too.').optional(),
    /**
     * How many files each process may have open.
     * @default the worker's limit
     */
    openFiles: z.int().min(128, 'must be 128 or more.').optional(),
    /**
     * The size of the largest file that a process may write, such as `2GB`.
     * @default no limit
     */
    fileSize: size,
    /**
     * How much memory each process may allocate, such as `4GB`. It does not limit the sandbox's total.
     * @default no limit
     */
    memory: size,
  }).optional(),
  cache,
  egress: proxied.egress,
  path: common.path,
});

const dockerSchema = strictObject({
  /** Runs each launch in its own container, through the worker's `docker` command. */
  type: z.literal('docker'),
  /** The container's image. It needs git, Node and any named agent. Its entry point is not run. */
  image: argument,
  /**
   * The value of `docker run --user`.
   * @default the image's user
   */
  user: argument.optional(),
  /**
   * The value of `docker run --network`.
   * @default Docker's bridge network
   */
  network: argument.optional(),
  /**
   * The container's CPU limit, such as `2` or `0.5`.
   * @default no limit
   */
  cpus: text.regex(/^\d*\.?\d+$/, 'must be a number, such as 2 or 0.5.').optional(),
  /**
   * The container's memory limit, such as `4g`. The container gets no swap in addition.
   * @default no limit
   */
  memory: text.regex(/^\d*\.?\d+ ?(?:[kmgtKMGT][iI]?)?[bB]?$/, 'must be a size, such as 512m or 4g.').optional(),
  /**
   * Mounts, each as `SOURCE:/TARGET`, or `SOURCE:/TARGET:ro` for read-only.
   * @default []
   */
  mounts: z
    .array(text.regex(/^[^:]+:\/[^:]*(?::[\w,]+)?$/, 'must be SOURCE:/TARGET, or SOURCE:/TARGET:ro.'))
    .optional(),
  /**
   * More arguments for `docker run`.
   * @default []
   */
  options,
  cache,
  ...proxied,
  ...common,
});

const sshSchema = strictObject({
  /** Runs each launch in its own folder on another machine, through the worker's `ssh` command. */
  type: z.literal('ssh'),
  /** The destination for `ssh`, such as `ci@build1.example.com`. It must work without a prompt. */
  host: argument,
  /**
   * More arguments for `ssh`.
   * @default []
   */
  options,
  ...common,
});

const quantities = z.record(z.string(), text).optional();

const kubernetesSchema = strictObject({
  /** Runs each launch in its own pod, through the worker's `kubectl` command. */
  type: z.literal('kubernetes'),
  /** The container's image. It needs git, Node, `sleep` and any named agent. Its entry point is not run. */
  image: argument,
  /**
   * The kubectl context. Set it, so that it cannot change during a launch.
   * @default kubectl's current context
   */
  context: text.optional(),
  /**
   * The namespace of the pods. Set it, so that it cannot change during a launch.
   * @default the context's namespace
   */
  namespace: argument.optional(),
  /**
   * The container's resources.
   * @default none
   */
  resources: strictObject({
    /**
     * Kubernetes resource requests, such as `{ cpu: '1' }`.
     * @default none
     */
    requests: quantities,
    /**
     * Kubernetes resource limits, such as `{ memory: '4Gi' }`.
     * @default none
     */
    limits: quantities,
  }).optional(),
  /**
   * Additions to the pod's `metadata`.
   * @default {}
   */
  metadata: strictObject({
    /**
     * More labels, for example for a network policy.
     * @default {}
     */
    labels: z.record(z.string(), z.string()).optional(),
    /**
     * More annotations. They can replace the two with which Slipway asks autoscalers not to evict the pod.
     * @default {}
     */
    annotations: z.record(z.string(), z.string()).optional(),
  }).optional(),
  /**
   * Fields to merge into the pod's `spec`. Lists of named items are merged by name, and Slipway's container is named
   * `agent`. Only the API server validates these fields.
   * @default {}
   */
  pod: z.record(z.string(), z.unknown()).optional(),
  /**
   * More arguments for `kubectl`.
   * @default []
   */
  options,
  ...proxied,
  /**
   * Declares that a network policy blocks all of the pods' own traffic. With `proxy`, a request's `network` is then
   * accepted. Slipway cannot check this.
   * @default false
   */
  networkPolicy: z.boolean().optional(),
  ...common,
  /**
   * The absolute path of Slipway's folder in the pod. It is an `emptyDir`, so an eviction loses the work, unless `pod`
   * mounts a persistent volume there.
   * @default '/var/tmp/slipway'
   */
  root: text.regex(/^\//, 'must be an absolute path.').optional(),
});

const spritesSchema = strictObject({
  /** Runs each launch on its own sprite, a machine of Fly's Sprites service. */
  type: z.literal('sprites'),
  /** The name of the worker's environment variable that holds the API token. No launch receives that token. */
  tokenEnv: variableName,
  /**
   * The URL of the Sprites API.
   * @default 'https://api.sprites.dev'
   */
  apiUrl: z.string().refine(isSafeForTokens, 'must be an https address with no user in it.').optional(),
  ...common,
});

export const profileSchema = z.discriminatedUnion(
  'type',
  [sandboxSchema, dockerSchema, sshSchema, kubernetesSchema, spritesSchema],
  'must be sandbox, docker, ssh, kubernetes or sprites.',
);

export const profileName = z
  .string()
  .regex(/^[A-Za-z\d][\w.-]{0,59}$/, 'must be letters, digits, ".", "_" and "-".')
  .regex(/^(?!(?:local|worktree)$)/, 'is a built-in executor.');

/** An executor other than `local` and `worktree`, as the worker's configuration describes it. */
export type Profile = z.infer<typeof profileSchema>;
export type DockerProfile = z.infer<typeof dockerSchema>;
export type SshProfile = z.infer<typeof sshSchema>;
export type KubernetesProfile = z.infer<typeof kubernetesSchema>;
export type SpritesProfile = z.infer<typeof spritesSchema>;
export type SandboxProfile = z.infer<typeof sandboxSchema>;

/** A worker's profiles by name, with the built-in `sandbox` unless the configuration has a profile of that name. */
export function profilesOf({ executors }: { executors: Record<string, Profile> }): Map<string, Profile> {
  return new Map(Object.entries<Profile>({ sandbox: { type: 'sandbox' }, ...executors }));
}

/** The settings that every profile but a sandbox's can have. */
export function remoteSettingsOf(profile: Profile | undefined): Pick<SshProfile, 'root' | 'fetch' | 'gitTokenEnv'> {
  return profile === undefined || profile.type === 'sandbox' ? {} : profile;
}

/** Whether the profile's launches get the launch proxy. */
export function hasProxy(profile: Profile | undefined): boolean {
  return profile !== undefined && (profile.type === 'sandbox' || ('proxy' in profile && profile.proxy === true));
}

/** Whether the launch proxy is the only way out of the profile's machines, so that a list of hosts is enforced. */
export function isNetworkClosed(profile: Profile | undefined): boolean {
  if (profile?.type === 'docker') return hasProxy(profile) && profile.network === 'none';
  if (profile?.type === 'kubernetes') return hasProxy(profile) && profile.networkPolicy === true;
  return hasProxy(profile);
}

export function egressOf(profile: Profile | undefined): SandboxProfile['egress'] {
  return profile && 'egress' in profile ? profile.egress : undefined;
}

/**
 * Whether workspaces read the mirror's packs, on `local` or on a profile's machines. Undefined if they could, and the
 * configuration does not say.
 */
export function sharesHistory(cache: { share?: boolean }, profile: Profile | undefined): boolean | undefined {
  if (profile === undefined) return cache.share;
  if (profile.type === 'sandbox') return profile.cache?.share ?? cache.share ?? true;
  return profile.type === 'docker' && profile.fetch !== 'executor' && (profile.cache?.share ?? cache.share);
}

/**
 * Candidates for Slipway's folder on a launch's own machine. HOME is not one: it may be a mount that launches share.
 */
export const MACHINE_ROOTS = ['/var/tmp/slipway', '/tmp/slipway'];

/** Whether Slipway's folder in a container may be on a mount, which outlives the container. */
export function isRootMounted({ root, mounts = [] }: DockerProfile): boolean {
  return root !== undefined && mounts.length > 0;
}
