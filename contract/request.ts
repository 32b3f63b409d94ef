import * as z from 'zod';
import { agentSchema } from './agent-request.ts';
import { budgetSchema } from './budget.ts';
import { checkSchema, outputSchemasSchema } from './check.ts';
import { companionsSchema } from './companions.ts';
import {
  branchName,
  commitId,
  dictionary,
  durationSchema,
  idSchema,
  LIMITS,
  pathInWorkspace,
  repository,
  tagName,
  text,
  variableName,
  variablesSchema,
} from './fields.ts';
import { FORGE_KINDS } from './forge.ts';
import { networkSchema } from './network.ts';
import { strictObject } from './object-schemas.ts';
import type { ScriptName } from './placeholders.ts';
import { publishSchema, reviewFileOf } from './publish.ts';
import { branchOfBase } from './refs.ts';
import { sparseSchema } from './sparse.ts';

// The doc comments are for TypeScript users, and `describe` is for the JSON Schema.
export const requestSchema = strictObject({
  /**
   * The launch's id, which is also its workflow id: any text of up to 1,000 bytes, except the ids that Slipway uses
   * itself, such as `group/…`. Repeating a request with the same id returns the existing launch. A different request
   * with that id fails with `LAUNCH_EXISTS`.
   * @default a generated id
   */
  id: idSchema.optional().describe('The id of the launch. Generated when absent.'),
  /**
   * A git URL, an absolute path on the worker's host, or a pull request's web URL. It must not contain a password or a
   * token. With `from`, it may be left out.
   */
  repo: repository.describe("A git URL, or an absolute path on the worker's host."),
  /**
   * The branch to compare with. The launch also starts from it, unless another field selects a commit.
   * @default `defaultBranch`, else the remote's HEAD; for a worktree, the checkout's current branch
   */
  base: branchName(branchOfBase)
    .optional()
    .describe('The branch to compare with, and to start from when nothing is selected.'),
  /**
   * The base to use if `base` is absent or empty.
   * @default the remote's HEAD
   */
  defaultBranch: branchName(branchOfBase)
    .optional()
    .describe("Used when `base` is empty. Without either, the base is the remote's HEAD."),
  /**
   * The number of a pull request to check out. Its code is untrusted: see `trusted`.
   * @default none
   */
  pr: z
    .int('must be the number of a pull request, such as 3527.')
    .positive('must be 1 or more.')
    .optional()
    .describe('Selects a pull request.'),
  /**
   * The kind of forge, which decides the API that `publish` and `push` use, and which ref `pr` means:
   * `refs/merge-requests/N/head` for `gitlab`, and otherwise `refs/pull/N/head`. Forgejo counts as `gitea`.
   * @default for `pr`, both refs are tried; for the API, the kind in the credential's entry or of a well-known host, else 'github'
   */
  forge: z
    .enum(FORGE_KINDS)
    .optional()
    .describe('The kind of forge: where `pr` is looked for, and which API publishes.'),
  /**
   * A branch of origin to check out. With `pr`, it is only the name of the local branch.
   * @default none
   */
  branch: branchName().optional().describe('Selects a branch of origin. With `pr`, names the local branch.'),
  /**
   * A tag of origin, whose commit is checked out.
   * @default none
   */
  tag: tagName.optional().describe('Selects a tag of origin.'),
  /**
   * The commit to start from, as at least 7 hexadecimal digits. It must be in the history of `branch` or `pr`, or without
   * those, of one of origin's branches or tags.
   * @default the tip of what is selected
   */
  commit: commitId
    .optional()
    .describe("Selects a commit in the history of `branch` or `pr`, or of any of origin's branches and tags."),
  /**
   * The id of a finished launch. This launch starts with that one's verified head and last snapshot, and takes its
   * repository, selection and trust, and by default its base and executor.
   * @default none
   */
  from: idSchema.optional().describe("Starts with another launch's verified head and last snapshot."),
  /**
   * The id of a launch with the same selection. This launch starts where that one first did, wherever the selected ref is
   * now. `Launch.rerun` sets it.
   * @default none
   */
  rerunOf: idSchema.optional().describe('Starts where another launch with the same selection first started.'),
  /**
   * Up to 10 other repositories for the launch to read, each checked out in `$SLIPWAY_COMPANIONS/NAME`. A pull request
   * also needs `trusted`.
   * @default {}
   */
  companions: companionsSchema.optional().describe('Other repositories to read, by the name of their folder.'),
  /**
   * Whether to take defaults from the file `.slipway.yaml` in the base's commit.
   * @default true if the worker's configuration lists the repository under `repoConfig`, else false
   */
  repoConfig: z.boolean().optional().describe("Take defaults from .slipway.yaml in the base's commit."),
  /**
   * The commit that the caller expects, as at least 7 hexadecimal digits. If the selected ref is at another commit, the
   * launch fails with `HEAD_MISMATCH`.
   * @default any commit is accepted
   */
  expectSha: commitId.optional().describe('The commit that the caller expects. Any other commit fails the launch.'),
  /**
   * Selects a pull request by its source repository, branch and commit, so that `push` can push to that branch.
   * @default none
   */
  contribution: strictObject({
    /** The repository that the pull request comes from, such as a fork. */
    sourceUrl: repository,
    /** The pull request's branch in that repository. */
    headBranch: branchName(),
    /** The commit that the branch must be at, as at least 7 hexadecimal digits. */
    headSha: commitId,
  })
    .optional()
    .describe('Selects a pull request that may be pushed to, by its source repository, branch and commit.'),
  /**
   * Checks out only these folders, and the files directly in the folders above them. Snapshots keep all other files as they
   * are. Only for the built-in clone.
   * @default the whole repository
   */
  sparse: sparseSchema.optional().describe('Check out only these folders.'),
  /**
   * Whether to check out submodules, recursively.
   * @default true
   */
  submodules: z.boolean().optional().describe('Check out submodules, recursively. Default: true.'),
  /**
   * Whether to fetch Git LFS files.
   * @default true
   */
  lfs: z.boolean().optional().describe('Fetch Git LFS files. Default: true.'),
  /**
   * A shell script that replaces the built-in clone. Not allowed for a worktree.
   * @default none
   */
  prepare: text.optional().describe('A shell script that replaces the built-in clone.'),
  /**
   * A shell script that runs on the verified commit, before the agent starts.
   * @default none
   */
  setup: text.optional().describe('A shell script that runs on the verified commit, before the agent.'),
  /**
   * The slow part of setup, such as installing dependencies. The worker keeps spare workspaces in which it has already
   * run.
   * @default none
   */
  warm: strictObject({
    /**
     * A shell script that runs before `setup`, unless the launch gets a spare workspace in which it has already run.
     */
    script: text.describe('A shell script that runs before `setup`, or has run already in a spare workspace.'),
    /**
     * Paths, folders or globs. If one of them differs between the spare's commit and the launch's, the script runs
     * again.
     * @default []
     */
    keyFiles: z
      .array(pathInWorkspace)
      .max(LIMITS.entries)
      .optional()
      .describe("Paths or globs. The script runs again if one of them differs from the spare's."),
  })
    .optional()
    .describe('The slow part of setup, such as installing dependencies.'),
  /**
   * A shell script that runs before the workspace is removed.
   * @default none
   */
  cleanup: text.optional().describe('A shell script that runs before the workspace is removed.'),
  /**
   * Where the launch runs: `local`, `worktree`, `sandbox`, or the name of a profile under `executors` in the worker's
   * configuration.
   * @default 'local', or the worker's `untrusted` executor for a pull request that is not `trusted`
   */
  executor: z
    .string()
    .max(LIMITS.name)
    .optional()
    .describe('Where the launch runs: local (the default), worktree, sandbox, or a profile of the worker.'),
  /**
   * The hosts that the launch may reach. Only an executor that closes the rest of the network accepts this.
   * @default the `egress` of the executor's profile
   */
  network: networkSchema.optional().describe('The hosts that a launch in a sandbox may reach.'),
  /**
   * What the agent may spend on its model. It is then ended, with `BUDGET_EXCEEDED`. Only an executor that has the
   * launch proxy accepts this.
   * @default the `budget` of the worker's configuration
   */
  budget: budgetSchema.optional().describe('What the agent may spend on its model, over all runs.'),
  /** The agent to run: a `name` and a `prompt`, or a `command`. */
  agent: agentSchema.describe('The agent: a name and a prompt, or a command.'),
  /**
   * Environment variables for the scripts and the agent. They are visible in workflow history, so use `secrets` for
   * secret values.
   * @default {}
   */
  env: variablesSchema.optional().describe('Environment variables. They are visible in workflow history.'),
  /**
   * The names of the worker's environment variables to pass to the launch. The worker's configuration must list them
   * under `secrets`. A pull request also needs `trusted`.
   * @default []
   */
  secrets: z
    .array(variableName)
    .max(LIMITS.entries)
    .optional()
    .describe('Names of worker variables to pass to the launch, from those that the configuration allows.'),
  /**
   * Like `secrets`, but only for the prepare, warm and setup scripts, and not for the agent.
   * @default []
   */
  setupSecrets: z
    .array(variableName)
    .max(LIMITS.entries)
    .optional()
    .describe('Like `secrets`, but only for the prepare, warm and setup scripts.'),
  /**
   * What the launch's git and gh may do at origin, with managed credentials. `push` on the worker's host can write in
   * either case. A pull request may ask for `read` if it is `trusted`.
   * @default 'write', but no access for a pull request
   */
  access: z
    .enum(['read', 'write'])
    .optional()
    .describe("What the launch's git and gh may do at origin, with managed credentials."),
  /**
   * How git and gh authenticate. With `managed`, the worker issues tokens from a source in its configuration. With
   * `inherit`, they use the worker's own logins.
   * @default 'managed' if origin is an HTTP URL whose host has a source, else 'inherit'
   */
  credentials: z
    .enum(['managed', 'inherit'])
    .optional()
    .describe("How git and gh authenticate. Default: managed if the worker has a source for the repository's host."),
  /**
   * Declares that you trust this pull request's code. It may then have `secrets`, a worktree's `include` files and its
   * own agent settings. It gets no forge credential, unless it asks for `access: 'read'`.
   * @default false
   */
  trusted: z
    .boolean()
    .optional()
    .describe('The caller trusts this pull request: it may have `secrets`, `include` and its own agent settings.'),
  /**
   * For a worktree: patterns of ignored files to copy from the checkout into the worktree.
   * @default ['.env', '.env.local']
   */
  include: z
    .array(
      z
        .string()
        .min(1)
        .max(1000)
        .regex(/^[^\0\n]*$/, 'must be one line.'),
    )
    .max(LIMITS.entries)
    .optional()
    .describe('For a worktree: patterns of ignored files to copy in. Default: .env and .env.local.'),
  /**
   * For a worktree: starts from a private commit of the checkout's uncommitted work. Cannot be combined with `pr`,
   * `branch`, `tag`, `commit` or `contribution`.
   * @default false
   */
  dirty: z.boolean().optional().describe("For a worktree: start from the checkout's uncommitted work."),
  /**
   * For a worktree: uses a detached HEAD, and creates no branch.
   * @default false
   */
  detach: z.boolean().optional().describe('For a worktree: make no branch.'),
  /**
   * The paths of up to 20 files in the workspace whose text is returned in the result. Each may have 128 KiB, and all
   * together 192 KiB.
   * @default []
   */
  outputs: z
    .array(pathInWorkspace)
    .max(LIMITS.outputs)
    .optional()
    .describe('Small files whose text is returned in the result.'),
  /**
   * Files that the agent must write as JSON, each with its JSON Schema (2020-12 or draft 7) of up to 32 KiB. One that is
   * missing or invalid fails like the check, with `OUTPUT_INVALID`. The result's `outputValues` has the parsed values.
   * @default {}
   */
  outputSchemas: outputSchemasSchema
    .optional()
    .describe('JSON files that the agent must write, each with its JSON Schema.'),
  /**
   * Checks the work after the agent's turn, and sends the agent back while attempts are left. Work that never passes
   * fails with `CHECK_FAILED`.
   * @default none
   */
  check: checkSchema.optional().describe('Checks the work, and sends the agent back while attempts are left.'),
  /**
   * What the worker's host publishes once the run has completed and passed its check. The agent needs no credential.
   * @default nothing
   */
  publish: publishSchema.optional().describe('What to publish once the run has completed and passed its check.'),
  /**
   * Paths, folders or globs that the work may not change, such as `.github/workflows`. `apply` and `push` refuse work
   * that does, with `UNSAFE_WORK`.
   * @default []
   */
  protect: z
    .array(pathInWorkspace)
    .max(LIMITS.entries)
    .optional()
    .describe('Paths or globs that the work may not change.'),
  /**
   * When the workspace is kept after the run: `worked` keeps it if an agent started in it, `always` keeps it in any
   * case, and `never` removes it once its snapshot is stored.
   * @default 'worked'
   */
  keep: z
    .enum(['worked', 'always', 'never'])
    .optional()
    .describe('When the workspace is kept. Default: worked, which keeps it if an agent started in it.'),
  /** Timeouts. Each is a duration with a unit, such as `90s` or `1h30m`. */
  timeouts: strictObject({
    /**
     * How long to wait for the selected ref to exist and to match `expectSha`.
     * @default '0s'
     */
    ref: durationSchema.optional().describe('How long to wait for the selected ref to exist and match. Default: 0s.'),
    /**
     * How long each script may run.
     * @default '30m'
     */
    setup: durationSchema.optional().describe('The deadline of each script. Default: 30m.'),
    /**
     * How long the agent may run.
     * @default no limit
     */
    agent: durationSchema.optional().describe('The deadline of the agent. Default: none.'),
    /**
     * How long the agent may print nothing. It is then ended, with `AGENT_IDLE`. Waiting for an answer does not count.
     * @default no limit
     */
    idle: durationSchema.optional().describe('How long the agent may print nothing. Default: no limit.'),
  }).optional(),
  /**
   * The name of a group of launches. Once a launch has verified its commit, it stops the older launches of its group.
   * @default none
   */
  group: z
    .string()
    .max(LIMITS.name)
    .regex(/^\P{Cc}*$/u, 'holds a control character.')
    .optional()
    .describe('A launch whose head is verified stops the older ones of its group.'),
  /**
   * The owner, from `owners` in the worker's configuration, whose gateway token may read this launch's log and open its
   * terminals.
   * @default none, so only the gateway's own token has access
   */
  owner: z
    .string()
    .max(LIMITS.name)
    .optional()
    .describe('The owner whose gateway token may open terminals in the launch and read its log.'),
  /**
   * Your own names and values. They are returned in the result, and `list` can filter by them. They do not affect the
   * launch.
   * @default {}
   */
  labels: dictionary(z.string().min(1).max(LIMITS.name), z.string().max(1000))
    .optional()
    .describe("The caller's own notes. They come back in the result, and change nothing."),
});

/** What to launch. Only `repo` and `agent` are required. */
export type LaunchRequest = z.infer<typeof requestSchema>;

export const launchInputSchema = requestSchema.partial({ repo: true });

/** What a launch is started with: a request, which may leave `repo` out if it has `from`. */
export type LaunchInput = LaunchRequest | (Omit<LaunchRequest, 'repo'> & { repo?: undefined; from: string });

export const changesSchema = requestSchema.partial();

/** Any of a request's fields, as `rerun` and `warm` take them. */
export type RequestChanges = Partial<LaunchRequest>;

export const syncSchema = z.enum(['selection', 'base']);

export const resumeSchema = changesSchema.extend({
  sync: syncSchema.optional(),
  without: z
    .array(z.enum(['check', 'publish']))
    .max(LIMITS.entries)
    .optional(),
});

/** What a resume changes, and whether it brings the work up to date first. */
export interface ResumeChanges extends RequestChanges {
  /**
   * `true` or `selection` fetches the selection again, and merges the work onto its new tip. `base` merges the base into
   * the work. Conflicts are left in the files for the agent.
   * @default false, so nothing is fetched
   */
  sync?: boolean | z.infer<typeof syncSchema>;
  /**
   * The fields of the launch's request that this run and later ones no longer have.
   * @default []
   */
  without?: ('check' | 'publish')[];
}

/** The fields that decide which repository and commit a launch starts from. */
export const SELECTION_FIELDS = ['repo', 'pr', 'contribution', 'branch', 'tag', 'commit', 'dirty'] as const;

export function scriptOf(request: RequestChanges, name: ScriptName): string | undefined {
  return name === 'warm' || name === 'check' ? request[name]?.script : request[name];
}

export function withDefaults(request: LaunchRequest) {
  const { submodules = true, lfs = true, executor = 'local', keep = 'worked' } = request;
  const { env = {}, labels = {}, timeouts: { ref = '0s', setup = '30m', agent, idle } = {} } = request;
  const { trusted = false, dirty = false, detach = false, outputs = [], protect = [] } = request;
  const { secrets = [], setupSecrets = [] } = request;
  const flags = { trusted, dirty, detach };
  return {
    ...request,
    ...flags,
    outputs,
    protect,
    submodules,
    lfs,
    executor,
    keep,
    secrets,
    setupSecrets,
    env,
    labels,
    timeouts: { ref, setup, agent, idle },
  };
}

/** Whether the request selects a pull request, through `pr` or `contribution`. Its code is untrusted either way. */
export function isPullRequest({ pr, contribution }: RequestChanges): boolean {
  return pr !== undefined || contribution !== undefined;
}

/** Whether the request selects a pull request that the caller does not vouch for. */
export function isUntrusted(request: RequestChanges): boolean {
  return isPullRequest(request) && !request.trusted;
}

export type FullRequest = ReturnType<typeof withDefaults>;

/** The files that the agent writes for the caller, and not for the repository. */
export function outputPathsOf(request: RequestChanges): string[] {
  const review = reviewFileOf(request);
  return [...resultOutputsOf(request), ...(review === undefined ? [] : [review])];
}

/** The files whose text is returned in the result. Those that are required come first. */
export function resultOutputsOf({ outputs = [], outputSchemas = {} }: RequestChanges): string[] {
  return [...new Set([...Object.keys(outputSchemas), ...outputs])];
}

/** Whether the work is checked after each turn: by a script, or because a file is required. */
export function isChecked(request: RequestChanges): boolean {
  return (
    (request.check?.script ?? reviewFileOf(request)) !== undefined ||
    Object.keys(request.outputSchemas ?? {}).length > 0
  );
}
