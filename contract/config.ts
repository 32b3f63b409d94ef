import * as z from 'zod';
import { definitionSchema, type AgentDefinition } from './agent-definition.ts';
import { budgetSchema, priceSchema } from './budget.ts';
import { milliseconds } from './duration.ts';
import { LaunchFailure } from './failure.ts';
import { durationSchema, repository, sizeSchema, variableName } from './fields.ts';
import { FORGE_KINDS, isLoopback, isSafeForTokens } from './forge.ts';
import { mcpServerName, mcpServerSchema, secretsOf, type McpServer } from './mcp.ts';
import { strictObject } from './object-schemas.ts';
import { parse } from './parse.ts';
import {
  egressOf,
  isNetworkClosed,
  profileName,
  profileSchema,
  profilesOf,
  remoteSettingsOf,
  type Profile,
} from './profile.ts';
import { DEFAULT_MAX_CRASHES } from './steps.ts';
import { storageSchema, storageVariableNames } from './storage.ts';

const positiveDuration = (defaultValue: string) =>
  durationSchema.refine((duration) => milliseconds(duration) > 0, 'must be more than zero.').default(defaultValue);

const size = (defaultValue: string) => sizeSchema.default(defaultValue);

const absolutePath = z.string().regex(/^\//, 'must be an absolute path.');

const apiUrl = z
  .string()
  .refine(isSafeForTokens, 'must be an https address with no user in it, such as https://git.example.com/api/v3.');

/** The arguments for `refine` that require an object to have exactly one of these fields. */
function exactlyOneOf(...fields: string[]) {
  const isMet = (value: object) => fields.filter((field) => field in value).length === 1;
  return [isMet, `must have exactly one of ${fields.join(', ')}.`] as const;
}

const sourceSchema = strictObject({
  /** The forge's host name, with a port if it needs one, such as `github.com` or `git.example.com:8443`. */
  host: z
    .string()
    .regex(
      /^(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?$/i,
      'must be a host name with no scheme and no path, such as github.com or git.example.com:8443.',
    ),
  /**
   * The kind of forge on this host, unless a request has `forge`. Forgejo counts as `gitea`.
   * @default that of a well-known host, else 'github'
   */
  forge: z.enum(FORGE_KINDS).optional(),
  /**
   * The URL of the host's REST API.
   * @default `app.apiUrl`, else `https://api.HOST` for GitHub's own hosts. On any other host it is `/api/v3` for GitHub,
   * `/api/v4` for GitLab, and `/api/v1` for Gitea.
   */
  apiUrl: apiUrl.optional(),
  /**
   * The user name that git sends with the token.
   * @default 'x-access-token'
   */
  username: z
    .string()
    .regex(/^[^\s:]+$/, 'must be one word.')
    .default('x-access-token'),
  /** A GitHub App, which issues short-lived tokens that are limited to the launch's repository. */
  app: strictObject({
    /** The App's id or client id. */
    id: z.string().regex(/^[\w.]+$/, "must be the App's id or client id."),
    /** The absolute path of the App's private key, in PEM format. */
    privateKeyFile: absolutePath,
    /** Used if there is no `apiUrl` beside `host`. It has the same meaning and the same default. */
    apiUrl: apiUrl.optional(),
    /**
     * The permissions of tokens for your own branches and for `push`, limited to those that the App has. A token for a
     * pull request's checkout can only read contents.
     * @default write `contents` and `pull_requests`; read `issues`, `checks`, `statuses` and `actions`
     */
    permissions: z.record(z.string(), z.enum(['read', 'write'])).optional(),
  }).optional(),
  /** The name of the worker's environment variable that holds the token. */
  tokenEnv: variableName.optional(),
  /** The absolute path of a file that holds the token. It is read at each use, so it can be replaced. */
  tokenFile: absolutePath.optional(),
  /**
   * A shell command, or a list of a program and its arguments, that prints the token within 30 seconds. It runs at each
   * use, with `SLIPWAY_HOST`, `SLIPWAY_REPOSITORY` and `SLIPWAY_RIGHTS` (`read` or `write`) set.
   */
  tokenCommand: z
    .union([z.string(), z.array(z.string()).min(1)], 'must be a shell command, or a program and its arguments.')
    .optional(),
}).refine(...exactlyOneOf('app', 'tokenEnv', 'tokenFile', 'tokenCommand'));

const ownerSchema = strictObject({
  /** The name of the worker's environment variable that holds the owner's token. */
  tokenEnv: variableName.optional(),
  /** The absolute path of a file that holds the owner's token. */
  tokenFile: absolutePath.optional(),
}).refine(...exactlyOneOf('tokenEnv', 'tokenFile'));

const gatewaySchema = strictObject({
  /**
   * The address to listen on. Any address but loopback needs `tls` or `url`.
   * @default '127.0.0.1'
   */
  host: z.string().default('127.0.0.1'),
  /**
   * The port to listen on. 0 picks any free port.
   * @default 0
   */
  port: z.int().min(0).max(65535).default(0),
  /**
   * The URL at which clients reach the gateway, such as that of a TLS proxy. It must be https, or on loopback.
   * @default built from the host's name or address, and the port
   */
  url: z
    .string()
    .max(200)
    .refine((url) => isSafeForTokens(url) && !/\s/.test(url), 'must be an https address, or one on loopback.')
    .optional(),
  /**
   * Serves HTTPS with this certificate. The files are read when the worker starts.
   * @default none, so plain HTTP
   */
  tls: strictObject({
    /** The absolute path of the certificate, in PEM format. */
    certFile: absolutePath,
    /** The absolute path of the certificate's private key, in PEM format. */
    keyFile: absolutePath,
  }).optional(),
}).refine(({ host, url, tls }) => (tls ?? url) !== undefined || isLoopback(host), {
  path: ['host'],
  error: 'is not loopback, so the gateway needs `tls`, or the `url` of a proxy that provides TLS.',
});

export const configSchema = strictObject({
  // `agents`, `mcp` and `executors` are documented in `ConfigInput`.
  mcp: z.record(mcpServerName, mcpServerSchema).default({}),
  agents: z.record(z.string(), definitionSchema).default({}),
  executors: z
    .record(profileName, profileSchema)
    // The names are limited because they are part of the worker's identity in Temporal.
    .refine(
      (profiles) => Object.keys(profiles).join().length <= 500,
      'has profile names that are longer than 500 characters in total.',
    )
    .default({}),
  /**
   * The executor for pull requests that are not `trusted`, such as `sandbox`. It is their default, and `local`,
   * `worktree` and SSH executors are refused for them.
   * @default none, so they run where any other launch does
   */
  untrusted: z.string().optional(),
  /**
   * The prices of models, by the name that the agent sends. A trailing `*` matches any suffix, and the longest match
   * counts.
   * @default {}
   */
  prices: z.record(z.string().regex(/^[^*]*\*?$/, 'may have "*" only at its end.'), priceSchema).default({}),
  /**
   * The default budget, and the most that a request may ask for, on every executor that has the launch proxy.
   * @default no limit
   */
  budget: budgetSchema.optional(),
  /**
   * The sources of forge tokens, by host. Each has exactly one of `app`, `tokenEnv`, `tokenFile` and `tokenCommand`. A
   * launch whose repository is on one of these hosts gets managed credentials by default.
   * @default []
   */
  credentials: z.array(sourceSchema).default([]),
  /**
   * The names of the worker's environment variables that a request may ask for in its `secrets`.
   * @default []
   */
  secrets: z.array(variableName).default([]),
  /**
   * A gateway token for each owner, from exactly one of `tokenEnv` and `tokenFile`. The token must have at least 16
   * characters, and gives access only to launches with that `owner`.
   * @default {}
   */
  owners: z.record(z.string(), ownerSchema).default({}),
  /**
   * The repositories whose `.slipway.yaml` is read unless a request has `repoConfig: false`. An entry is a URL or a path,
   * and one that ends in `/*` stands for every repository below it.
   * @default []
   */
  repoConfig: z.array(repository).default([]),
  /** The cache of git mirrors and LFS files. */
  cache: strictObject({
    /**
     * Above this size, the least recently used entries are removed.
     * @default '20GB'
     */
    maxSize: size('20GB'),
    /**
     * Whether a workspace reads the mirror's packs, instead of getting a copy of the history. It applies to `local`, the
     * sandbox and Docker. Such a workspace has no history where Slipway's folder is not mounted.
     * @default true for the sandbox, and false for the others
     */
    share: z.boolean().optional(),
  }).prefault({}),
  /** The snapshots of workspaces. */
  snapshots: strictObject({
    /**
     * The most that the new and changed files of one snapshot may add up to. Above it, the snapshot fails, and the
     * workspace stays.
     * @default '10GB'
     */
    maxSize: size('10GB'),
  }).prefault({}),
  /**
   * The storage that the hosts of a fleet share. With it, another host can continue the launches of one that is gone.
   * @default none, and everything stays on this host
   */
  storage: storageSchema.optional(),
  /** The logs of launches. */
  logs: strictObject({
    /**
     * The most that one script or agent adds to its launch's log. Of longer output, the start and the end are kept.
     * @default '100MB'
     */
    maxSize: size('100MB'),
  }).prefault({}),
  /** The worktrees of the `worktree` executor. */
  worktrees: strictObject({
    /**
     * The folder for new worktrees: an absolute path, or one that starts with `~/`. Each checkout gets a folder in it.
     * @default `.slipway/worktrees` in each checkout
     */
    root: z.string().regex(/^~?\//, 'must be an absolute path, or start with "~/".').optional(),
  }).prefault({}),
  /** Spare workspaces, in which a request's `warm.script` has already run. */
  spares: strictObject({
    /**
     * How many spares to keep for each combination of repository, base, warm script and checkout options. With 0, only
     * an explicit `warm` with a `count` makes spares.
     * @default 1
     */
    count: z.int().min(0).max(100).default(1),
    /**
     * The limit for all spares on this host. When it is reached, the oldest spare of another combination is evicted,
     * unless the combination that needs the space is new.
     * @default 10
     */
    max: z.int().min(0).default(10),
  }).prefault({}),
  /**
   * How many launches this host runs at once. Further launches go to another host, or wait. With 0, the host takes no
   * new launches. A resume counts towards the limit, but never waits.
   * @default no limit
   */
  maxLaunches: z.int().min(0).optional(),
  /**
   * With less free space than this in `SLIPWAY_HOME`, the host takes no new launches and makes no spares.
   * @default '1GB'
   */
  minFreeDisk: size('1GB'),
  /**
   * How often a worker may die during one step. The launch then fails with `WORKER_FAILED`, since the step may be what
   * kills the worker. An orderly shutdown counts only during the run's last step.
   * @default 100
   */
  maxCrashes: z.int().min(1).default(DEFAULT_MAX_CRASHES),
  /** The worker's HTTP server for logs, diffs and terminals. */
  gateway: gatewaySchema.prefault({}),
  /**
   * Serves `/health` and Prometheus `/metrics`, without authentication.
   * @default off
   */
  monitor: strictObject({
    /**
     * The address to listen on.
     * @default '127.0.0.1'
     */
    host: z.string().default('127.0.0.1'),
    /** The port to listen on. */
    port: z.int().min(1).max(65535),
  }).optional(),
  /** Timeouts. Each is a duration with a unit, such as `90s` or `1h30m`. */
  timing: strictObject({
    /**
     * The heartbeat timeout of each step. After this long without a heartbeat, the step's worker counts as dead. The wait
     * for an agent sends a heartbeat only every tenth of `hostLost`.
     * @default '10s'
     */
    heartbeat: positiveDuration('10s'),
    /**
     * A launch fails with `HOST_LOST` if its host picks up no step for this long, and with `EXECUTOR_LOST` if its
     * remote machine is unreachable for this long. A host that has been unseen for this long is gone.
     * @default '10m'
     */
    hostLost: positiveDuration('10m'),
    /**
     * How long a remote machine may take to become ready, including the pull of its image.
     * @default '10m'
     */
    provision: positiveDuration('10m'),
    /**
     * A git command that talks to a remote fails after this long without progress.
     * @default '10m'
     */
    gitStall: positiveDuration('10m'),
    /**
     * How long one snapshot may take. It then fails, and the workspace stays.
     * @default '30m'
     */
    snapshot: positiveDuration('30m'),
    /**
     * How often a running agent's work is saved as a checkpoint, if it has changed. `0s` turns checkpoints off.
     * @default '2m'
     */
    checkpoint: durationSchema.default('2m'),
    /**
     * An agent that has printed nothing for this long is shown as `quiet`.
     * @default '1m'
     */
    quiet: positiveDuration('1m'),
    /**
     * The time between SIGTERM and SIGKILL when a launch's processes are stopped.
     * @default '5s'
     */
    stopGrace: positiveDuration('5s'),
    /**
     * How long a launch's git and gh wait for a credential while no worker is running.
     * @default '1m'
     */
    workerWait: positiveDuration('1m'),
    /**
     * When the worker shuts down, how long its launches may continue in order to reach their script or agent. The next
     * worker continues the rest.
     * @default '5s'
     */
    drain: durationSchema.default('5s'),
  }).prefault({}),
});

/** A worker's settings, with their defaults filled in. */
export type Config = z.infer<typeof configSchema>;

/** A worker's settings, in the same form as `config.yaml`. Every top-level field is optional. */
export type ConfigInput = Omit<z.input<typeof configSchema>, 'agents' | 'mcp' | 'executors'> & {
  // Declared by name, because TypeScript does not copy doc comments from another file into this file's .d.ts.

  /**
   * Agents that a request can name, in addition to the built-in ones. An entry with a built-in agent's name changes
   * that agent.
   * @default {}
   */
  agents?: Record<string, AgentDefinition>;
  /**
   * MCP servers, by the name that a request lists in `agent.mcp`.
   * @default {}
   */
  mcp?: Record<string, McpServer>;
  /**
   * Profiles of executors, by the name that a request gives as its `executor`.
   * @default {}
   */
  executors?: Record<string, Profile>;
};

/** Where the tokens for one host come from. */
export type CredentialSource = z.infer<typeof sourceSchema>;

export function parseConfig(input: unknown, source: string): Config {
  const config = parse(configSchema, input, ({ field, problem, hint }) =>
    invalidConfig(source, `${field} ${problem}`, hint),
  );
  checkContainment(config, source);
  return config;
}

/** Refuses a setting that promises more than Slipway could enforce. */
function checkContainment(config: Config, source: string): void {
  const { untrusted, budget, prices } = config;
  const profiles = profilesOf(config);
  const containing = [...profiles].flatMap(([name, { type }]) => (type === 'ssh' ? [] : [name]));
  if (untrusted !== undefined && !containing.includes(untrusted)) {
    const problem = 'untrusted must name an executor that gives each launch a machine of its own.';
    throw invalidConfig(source, problem, `Choose from: ${containing.join(', ')}.`);
  }
  if (budget?.usd !== undefined && Object.keys(prices).length === 0)
    throw invalidConfig(source, 'budget.usd needs `prices`.');
  for (const [name, profile] of profiles) {
    if (egressOf(profile) && !isNetworkClosed(profile))
      throw invalidConfig(source, `executors.${name}.egress cannot be enforced.`, CLOSED_NETWORK_HINT);
  }
}

export const CLOSED_NETWORK_HINT =
  'A list of hosts is enforced by the sandbox, by Docker with `proxy: true` and `network: none`, and by Kubernetes with `proxy: true` and `networkPolicy: true`.';

export function invalidConfig(source: string, problem: string, hint?: string): LaunchFailure {
  return new LaunchFailure('INVALID_CONFIG', `${source}: ${problem.trim()}`, { hint });
}

/**
 * The names of the environment variables that a configuration refers to. They belong to the worker, and children do not
 * inherit them.
 */
export function configuredVariableNames(config: Config): string[] {
  const { agents, credentials, executors, mcp, owners, secrets, storage } = config;
  return [
    ...[...credentials, ...Object.values(owners)].flatMap(({ tokenEnv }) => tokenEnv ?? []),
    ...Object.values(agents).flatMap(({ keys = [] }) => keys),
    ...Object.values(executors).flatMap((profile) => remoteSettingsOf(profile).gitTokenEnv ?? []),
    ...Object.values(executors).flatMap((profile) => (profile.type === 'sprites' ? profile.tokenEnv : [])),
    ...Object.values(mcp).flatMap(secretsOf),
    ...secrets,
    ...storageVariableNames(storage),
  ];
}
