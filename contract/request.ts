import * as z from 'zod';
import { budgetSchema } from './budget.ts';
import { DURATION } from './duration.ts';
import { networkSchema } from './network.ts';
import { strictObject } from './object-schemas.ts';
import type { ScriptName } from './placeholders.ts';
import { branchNameProblem, branchOfBase } from './refs.ts';
import { repoProblem } from './repo.ts';
import { quoted } from './text.ts';

export const LIMITS = {
  requestBytes: 448 * 1024,
  fileBytes: 1024 * 1024,
  fileTokens: 50_000,
  text: 64 * 1024,
  prompt: 256 * 1024,
  name: 200,
  entries: 200,
  outputs: 20,
  outputBytes: 128 * 1024,
  allOutputBytes: 192 * 1024,
  listedFiles: 200,
};

/** Adds a check to a string schema. `problemOf` returns the error message, or undefined for a valid value. */
function withCheck(schema: z.ZodString, problemOf: (value: string) => string | undefined) {
  return schema.superRefine((value, context) => {
    const message = problemOf(value);
    if (message !== undefined) context.addIssue({ code: 'custom', message });
  });
}

export function branchName(convert = (name: string) => name) {
  return withCheck(z.string().max(LIMITS.name), (name) => {
    const problem = branchNameProblem(convert(name));
    return problem && `${quoted(name)} is not a branch name: ${problem}.`;
  });
}

function dictionary(key: z.ZodString, value: z.ZodString) {
  const isSmall = (entries: object) => Object.keys(entries).length <= LIMITS.entries;
  return z.record(key, value).refine(isSmall, `has more than ${LIMITS.entries} entries.`);
}

function textUpTo(maxBytes: number) {
  return z
    .string()
    .max(maxBytes)
    .refine((value) => new TextEncoder().encode(value).length <= maxBytes, `is over the limit of ${maxBytes} bytes.`)
    .regex(/^[^\0]*$/, 'holds a NUL character.');
}

export const text = textUpTo(LIMITS.text);

export const durationSchema = z.string().regex(DURATION, 'must be a duration with a unit, such as 90s, 30m or 2h.');

export const idSchema = z
  .string()
  .max(100)
  .regex(
    /^(?!.*\.\.)(?!.*\.(?:lock)?$)[A-Za-z\d][\w.-]*$/,
    'must be letters, digits, ".", "_" and "-", start with a letter or digit, and be usable as a branch name.',
  );

export const variableName = z
  .string()
  .max(LIMITS.name)
  .regex(/^[A-Za-z_]\w*$/, 'is not a variable name: use letters, digits and "_".')
  .regex(
    /^(?!SLIPWAY_(?:ID|WORKSPACE|HEAD|BASE|RUN|WORKER|BRIDGE|AGENTCTL|LEASE|SHIMS|BASH_ENV|VALUE_.*)$)/,
    'is set by Slipway.',
  );

export const variablesSchema = dictionary(variableName, text);

export const commandSchema = z
  .array(text)
  .max(1000)
  .refine(([program]) => Boolean(program), 'must start with the program to run.');

export const permissionsSchema = z.enum(['all', 'edits', 'reads']);
export type Permissions = z.infer<typeof permissionsSchema>;

// In the two schemas below, the doc comments are for TypeScript users, and `describe` is for the JSON Schema.
const agentSchema = strictObject({
  /** A program and its arguments, run in the workspace without a shell. Give either this or `name`. */
  command: commandSchema.optional().describe('A program and its arguments, run without a shell.'),
  /** The name of a built-in agent, such as `claude` or `codex`, or of an agent in the worker's configuration. */
  name: z.string().max(LIMITS.name).optional().describe("A built-in agent, or one in the worker's configuration."),
  /**
   * The task, up to 256 KiB. Slipway appends an instruction to leave the work uncommitted. Required with `name` or `acp`, unless the
   * agent is `interactive`.
   */
  prompt: textUpTo(LIMITS.prompt)
    .optional()
    .describe('The task. Slipway adds the instruction to leave the tree uncommitted.'),
  /**
   * The model for a named agent or an ACP agent.
   * @default the agent's own default
   */
  model: text
    .max(LIMITS.name)
    .regex(/^[^-]/, 'starts with "-", like an option.')
    .optional()
    .describe("The model to use. Default: the agent's own."),
  /**
   * More arguments for a named agent.
   * @default []
   */
  args: z.array(text).max(1000).optional().describe('More arguments for a named agent.'),
  /**
   * Whether a named agent uses its own sandbox. Turn it off inside a container, or for commands that need the network.
   * For Slipway's sandbox, which contains the whole launch, use `executor: 'sandbox'`.
   * @default true, but false on an executor that has the launch proxy
   */
  sandbox: z
    .boolean()
    .optional()
    .describe("Use the named agent's own sandbox. For Slipway's sandbox, use `executor: sandbox`."),
  /**
   * Runs the agent in its own terminal, which `attach` connects to. Cannot be combined with `acp`.
   * @default false
   */
  interactive: z.boolean().optional().describe('Run the agent in its own terminal, which `attach` connects to.'),
  /**
   * Talks to the agent over the Agent Client Protocol (ACP).
   * @default false, unless the agent's definition has `format: acp`
   */
  acp: z.boolean().optional().describe('Talk to the agent over the Agent Client Protocol.'),
  /**
   * Which of an ACP agent's permission requests are allowed. `reads` allows reading, searching and thinking, and
   * `edits` also allows editing, deleting and moving files. This is no sandbox: it covers only what the agent asks
   * about.
   * @default the `permissions` of the agent's definition, else 'all'
   */
  permissions: permissionsSchema.optional().describe("Which of an ACP agent's requests are allowed. Default: all."),
  /**
   * Whether a resume continues the agent's previous conversation. With false, it starts a new one.
   * @default true
   */
  continue: z.boolean().optional().describe("On a resume: continue the agent's conversation. Default: true."),
});

const repository = withCheck(z.string().max(2000), repoProblem);
const commitId = z.string().regex(/^[\da-f]{7,64}$/, 'must be a commit id of at least 7 hexadecimal digits.');

export const pathInWorkspace = z
  .string()
  .max(1000)
  .regex(/^(?!\/)(?!(?:.*\/)?\.\.(?:\/|$))[^\0]+$/, 'must be a path inside the workspace.');

export const requestSchema = strictObject({
  /**
   * The launch's id, which is also its workflow id: up to 100 letters, digits, `.`, `_` and `-`. Repeating a request
   * with the same id returns the existing launch. A different request with that id fails with `LAUNCH_EXISTS`.
   * @default a generated id
   */
  id: idSchema.optional().describe('The id of the launch. Generated when absent.'),
  /**
   * A git URL, an absolute path on the worker's host, or a pull request's web URL. It must not contain a password or a
   * token.
   */
  repo: repository.describe("A git URL, or an absolute path on the worker's host."),
  /**
   * The branch to compare with. The launch also starts from it, unless `pr`, `branch` or `contribution` selects
   * something else.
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
   * Which ref `pr` means: `refs/pull/N/head` for `github`, and `refs/merge-requests/N/head` for `gitlab`.
   * @default both are tried, in that order
   */
  forge: z
    .enum(['github', 'gitlab'])
    .optional()
    .describe('Where `pr` is looked for. Default: refs/pull/N/head, then refs/merge-requests/N/head.'),
  /**
   * A branch of origin to check out. With `pr`, it is only the name of the local branch.
   * @default none
   */
  branch: branchName().optional().describe('Selects a branch of origin. With `pr`, names the local branch.'),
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
   * `branch` or `contribution`.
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

export const changesSchema = requestSchema.partial();

/** The fields that a resume changes. The other fields keep their values from the launch's previous run. */
export type RequestChanges = Partial<LaunchRequest>;

export function scriptOf(request: RequestChanges, name: ScriptName): string | undefined {
  return name === 'warm' ? request.warm?.script : request[name];
}

export function withDefaults(request: LaunchRequest) {
  const { submodules = true, lfs = true, executor = 'local', keep = 'worked' } = request;
  const { env = {}, labels = {}, timeouts: { ref = '0s', setup = '30m', agent } = {} } = request;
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
    timeouts: { ref, setup, agent },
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
