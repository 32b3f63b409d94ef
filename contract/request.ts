import { z } from 'zod';
import { DURATION } from './duration.ts';
import type { ScriptName } from './placeholders.ts';
import { branchNameProblem, branchOfBase } from './refs.ts';
import { repoProblem } from './repo.ts';
import { quoted } from './text.ts';

export const LIMITS = {
  requestBytes: 256 * 1024,
  fileBytes: 1024 * 1024,
  fileTokens: 50_000,
  text: 64 * 1024,
  name: 200,
  entries: 200,
  outputs: 20,
  outputBytes: 128 * 1024,
  allOutputBytes: 192 * 1024,
  listedFiles: 200,
};

/** Refines a string with a function that says what is wrong with it. */
function checked(schema: z.ZodString, problemOf: (value: string) => string | undefined) {
  return schema.superRefine((value, context) => {
    const message = problemOf(value);
    if (message !== undefined) context.addIssue({ code: 'custom', message });
  });
}

export function branchName(convert = (name: string) => name) {
  return checked(z.string().max(LIMITS.name), (name) => {
    const problem = branchNameProblem(convert(name));
    return problem && `${quoted(name)} is not a branch name: ${problem}.`;
  });
}

function dictionary(key: z.ZodString, value: z.ZodString) {
  const isSmall = (entries: object) => Object.keys(entries).length <= LIMITS.entries;
  return z.record(key, value).refine(isSmall, `has more than ${LIMITS.entries} entries.`);
}

export const text = z
  .string()
  .max(LIMITS.text)
  .refine(
    (value) => new TextEncoder().encode(value).length <= LIMITS.text,
    `is over the limit of ${LIMITS.text} bytes.`,
  )
  .regex(/^[^\0]*$/, 'holds a NUL character.');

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

const agentSchema = z.strictObject({
  command: commandSchema.optional().describe('A program and its arguments, run without a shell.'),
  name: z.string().max(LIMITS.name).optional().describe("A built-in agent, or one in the worker's configuration."),
  prompt: text.optional().describe('The task. Slipway adds the instruction to leave the tree uncommitted.'),
  model: text
    .max(LIMITS.name)
    .regex(/^[^-]/, 'starts with "-", like an option.')
    .optional()
    .describe("Default: the agent's own."),
  args: z.array(text).max(1000).optional().describe('More arguments for a named agent.'),
  sandbox: z.boolean().optional().describe("Use the named agent's own sandbox. Default: true."),
  interactive: z.boolean().optional().describe('Run it on a terminal of its own, which `attach` joins.'),
  acp: z.boolean().optional().describe('Talk to it over the Agent Client Protocol.'),
  permissions: permissionsSchema.optional().describe("Which of an ACP agent's requests are allowed. Default: all."),
  continue: z.boolean().optional().describe("On a resume: go on with the agent's conversation. Default: true."),
});

const repository = checked(z.string().max(2000), repoProblem);
const commitId = z.string().regex(/^[\da-f]{7,64}$/, 'must be a commit id of at least 7 hexadecimal digits.');

const pathInWorkspace = z
  .string()
  .max(1000)
  .regex(/^(?!\/)(?!(?:.*\/)?\.\.(?:\/|$))[^\0]+$/, 'must be a path inside the workspace.');

export const requestSchema = z.strictObject({
  id: idSchema.optional().describe('Names the launch. Generated when absent.'),
  repo: repository.describe("A git URL, or an absolute path on the worker's host."),
  base: branchName(branchOfBase)
    .optional()
    .describe('The branch to compare with, and to start from when nothing is selected.'),
  defaultBranch: branchName(branchOfBase)
    .optional()
    .describe("Used when `base` is empty. Without either, the base is the remote's HEAD."),
  pr: z
    .int('must be the number of a pull request, such as 3527.')
    .positive('must be 1 or more.')
    .optional()
    .describe('Selects a pull request.'),
  forge: z
    .enum(['github', 'gitlab'])
    .optional()
    .describe('Where `pr` is looked for. Default: refs/pull/N/head, then refs/merge-requests/N/head.'),
  branch: branchName().optional().describe('Selects a branch of origin. With `pr`, names the local branch.'),
  expectSha: commitId.optional().describe('The commit that the caller saw. Any other fails the launch.'),
  contribution: z
    .strictObject({ sourceUrl: repository, headBranch: branchName(), headSha: commitId })
    .optional()
    .describe('Selects a pull request that may be pushed to, by its source repository, branch and commit.'),
  submodules: z.boolean().optional().describe('Check out submodules, recursively. Default: true.'),
  lfs: z.boolean().optional().describe('Fetch Git LFS files. Default: true.'),
  prepare: text.optional().describe('A shell script that replaces the built-in clone.'),
  setup: text.optional().describe('A shell script that runs on the verified commit, before the agent.'),
  warm: z
    .strictObject({
      script: text.describe('A shell script that runs before `setup`, or has run already in a spare workspace.'),
      keyFiles: z
        .array(pathInWorkspace)
        .max(LIMITS.entries)
        .optional()
        .describe("Paths or globs. The script runs again where one of them differs from the spare's."),
    })
    .optional()
    .describe('The slow part of setup, such as installing dependencies.'),
  cleanup: text.optional().describe('A shell script that runs before the workspace is removed.'),
  executor: z
    .string()
    .max(LIMITS.name)
    .optional()
    .describe('Where the launch runs: local (the default), worktree, or a profile of the worker.'),
  agent: agentSchema.describe('The agent: a name and a prompt, or a command.'),
  env: variablesSchema.optional().describe('Plain variables. They are visible in workflow history.'),
  secrets: z
    .array(variableName)
    .max(LIMITS.entries)
    .optional()
    .describe('Names of variables that the worker resolves, from those that its configuration allows.'),
  credentials: z
    .enum(['managed', 'inherit'])
    .optional()
    .describe("Default: managed where the worker has a source for the repository's host."),
  trusted: z
    .boolean()
    .optional()
    .describe('The caller vouches for this pull request: it may have `secrets`, `include` and its own agent settings.'),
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
  dirty: z.boolean().optional().describe("For a worktree: start from the checkout's uncommitted work."),
  detach: z.boolean().optional().describe('For a worktree: make no branch.'),
  outputs: z
    .array(pathInWorkspace)
    .max(LIMITS.outputs)
    .optional()
    .describe('Small files whose text the result carries back.'),
  keep: z
    .enum(['worked', 'always', 'never'])
    .optional()
    .describe('When the workspace stays. Default: worked, which is if an agent started in it.'),
  timeouts: z
    .strictObject({
      ref: durationSchema.optional().describe('How long to wait for the selected ref to exist and match. Default: 0s.'),
      setup: durationSchema.optional().describe('The deadline of each script. Default: 30m.'),
      agent: durationSchema.optional().describe('The deadline of the agent. Default: none.'),
    })
    .optional(),
  group: z
    .string()
    .max(LIMITS.name)
    .regex(/^\P{Cc}*$/u, 'holds a control character.')
    .optional()
    .describe('A launch whose head is verified stops the older ones of its group.'),
  owner: z
    .string()
    .max(LIMITS.name)
    .optional()
    .describe('Whose gateway token may open its terminals and read its log.'),
  labels: dictionary(z.string().min(1).max(LIMITS.name), z.string().max(1000))
    .optional()
    .describe("The caller's own notes. They come back in the result, and change nothing."),
});

/** What to launch. Only `repo` and `agent` are required. */
export type LaunchRequest = z.infer<typeof requestSchema>;

export const changesSchema = requestSchema.partial();

/** What a resume changes. The rest comes from the launch's record. */
export type RequestChanges = z.infer<typeof changesSchema>;

export function scriptOf(request: RequestChanges, name: ScriptName): string | undefined {
  return name === 'warm' ? request.warm?.script : request[name];
}

export function withDefaults(request: LaunchRequest) {
  const { submodules = true, lfs = true, executor = 'local', keep = 'worked' } = request;
  const { env = {}, labels = {}, timeouts: { ref = '0s', setup = '30m', agent } = {} } = request;
  const { trusted = false, dirty = false, detach = false, outputs = [], secrets = [] } = request;
  const flags = { trusted, dirty, detach };
  return {
    ...request,
    ...flags,
    outputs,
    submodules,
    lfs,
    executor,
    keep,
    secrets,
    env,
    labels,
    timeouts: { ref, setup, agent },
  };
}

/** A pull request is a stranger's code, whichever field selects it. */
export function isPullRequest({ pr, contribution }: RequestChanges): boolean {
  return pr !== undefined || contribution !== undefined;
}

export type FullRequest = ReturnType<typeof withDefaults>;
