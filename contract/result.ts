import * as z from 'zod';
import { activitySchema, questionSchema } from './activity.ts';
import { FAILURE_CODES } from './failure-codes.ts';
import { object } from './object-schemas.ts';
import { publishedSchema } from './publish.ts';
import { runSummarySchema, stateSchema } from './run-summary.ts';
import { STEP_NAMES } from './step-names.ts';

// In these schemas, the doc comments are for TypeScript users, and `describe` is for the JSON Schema.
export const failureSchema = object({
  /** The kind of failure. Branch on this, and not on the message. */
  code: z.enum(FAILURE_CODES),
  /** The step that failed. Absent if the failure came before any step. */
  step: z.enum(STEP_NAMES).optional(),
  /** The request's field that is at fault. */
  field: z.string().optional().describe("The request's field that is at fault."),
  /** What was asked, and what was found. */
  message: z.string().describe('What was asked, and what was found.'),
  /** What to do next. */
  hint: z.string().optional().describe('What to do next.'),
  /** The last 40 lines that the failed command printed, up to 4,000 characters. */
  output: z.string().optional().describe('The last lines that the failed command printed.'),
});

export const baseSchema = object({
  /** The ref to compare with in the workspace, such as `origin/main`. `git diff REF...HEAD` works there. */
  ref: z.string().describe('What to compare with in the workspace, such as origin/main.'),
  /** The name of the base branch, such as `main`. */
  branch: z.string(),
  /** The commit that the base was at when the workspace was checked out. */
  commit: z.string(),
});

export const snapshotSchema = object({
  /** A commit of the whole working tree. Its only parent is the launch's `head`. */
  commit: z.string().describe('The whole working tree, with `head` as its only parent.'),
  /** The ref in `repo` that points to the commit. */
  ref: z.string(),
  /** The path of the git repository on the worker's host that contains the commit. */
  repo: z.string().describe("A git repository on the worker's host that holds the commit."),
  /** The first files that differ from `head`, up to 200. */
  files: z
    .array(
      object({
        /** The file's path, relative to the root of the repository. */
        path: z.string(),
        /** How the file changed. */
        status: z.enum(['added', 'modified', 'deleted']),
      }),
    )
    .describe('The first files that differ from `head`, up to 200.'),
  /** The total number of files that differ from `head`. */
  fileCount: z.int().describe('The total number of files that differ from `head`.'),
  /** The paths of nested repositories and submodules whose changes are not in the commit. */
  omitted: z
    .array(z.string())
    .optional()
    .describe('Nested repositories and submodules whose work is not in the commit.'),
});

export const agentResultSchema = object({
  /** The agent's name. Absent for a command. */
  name: z.string().optional(),
  /** The agent's exit code. Absent if a signal killed it. */
  exitCode: z.int().optional(),
  /** The name of the signal that killed the agent, such as `SIGTERM`. */
  signal: z.string().optional(),
  /** The agent's last message, up to 32,000 characters. */
  message: z.string().optional().describe('The last message of the agent.'),
  /** The tokens used in this run, if the agent reports them. */
  usage: object({
    /** All input tokens, including the cached ones. */
    inputTokens: z.number(),
    /** The input tokens that came from a cache. */
    cachedTokens: z.number(),
    /** The tokens that the model generated. */
    outputTokens: z.number(),
  })
    .optional()
    .describe('`cachedTokens` is the part of the input that came from a cache.'),
  /** The cost of this run in US dollars, if the agent reports it. */
  costUsd: z.number().optional(),
  /** The agent's own id for the conversation, which a resume uses to continue it. */
  session: z.string().optional().describe("The agent's id for the conversation, which a resume continues."),
  /** The first 20 tool calls that the agent reports as denied. */
  denied: z
    .array(
      object({
        /** The tool's name. */
        tool: z.string(),
        /** A short form of the call's input, such as the command or the path. */
        input: z.string(),
      }),
    )
    .optional()
    .describe('The first 20 tool calls that the agent reports as denied.'),
});

export const resultSchema = object({
  /** The launch's id. */
  id: z.string(),
  /** The number of this run: 1 for the launch, and one more for each resume. */
  run: z.int().optional().describe('1 for the launch, and one more for each resume.'),
  /** The request's `repo`. */
  repo: z.string().optional(),
  /** The request's `pr`. */
  pr: z.int().optional(),
  /** The request's `tag`. */
  tag: z.string().optional(),
  /** The request's `commit`, as it was given. `head` is the whole id. */
  commit: z.string().optional(),
  /** The request's `from`. */
  from: z.string().optional(),
  /** The request's `rerunOf`. */
  rerunOf: z.string().optional(),
  /** The request's `labels`. */
  labels: z.record(z.string(), z.string()),
  /**
   * `preparing` until the agent starts, then `running`. `completed`, `failed` and `stopped` mean that the run has
   * ended.
   */
  state: stateSchema,
  /** The first 200 characters of the agent's prompt, or of its command. */
  task: z.string().optional().describe("The start of the agent's prompt, or of its command."),
  /** When a host took this run, in ISO 8601. */
  startedAt: z.string().optional().describe('When a host took this run, in ISO 8601.'),
  /** When this run's processes had ended and its work was recorded, in ISO 8601. */
  endedAt: z.string().optional().describe('When this run ended, in ISO 8601.'),
  /** The launch's runs, oldest first and including this one, up to the latest 100. */
  runs: z.array(runSummarySchema).optional().describe('The times, outcome and usage of the latest 100 runs.'),
  /** What a running launch is doing. Only `status`, `list` and `wait` give it, if the host's gateway answers. */
  activity: activitySchema.optional().describe('What a running launch is doing. Only status and list give it.'),
  /** The request for permission that the agent is waiting on. */
  question: questionSchema.optional().describe('The request for permission that the agent is waiting on.'),
  /** How many messages are waiting for their turn. Absent if none is. */
  waitingMessages: z.int().optional().describe('How many messages are waiting for their turn.'),
  /** The messages that `send` accepted, and that got no turn because the run failed or was stopped first. */
  undelivered: z.array(z.string()).optional().describe('Messages that got no turn before the run ended.'),
  /** `$SLIPWAY_PORT`: the first of ten ports that are this launch's while it is open. */
  port: z.int().optional().describe("The first of the launch's ten ports."),
  /** What the launch is waiting for. Present only while no host has taken it. */
  waiting: z.string().optional().describe('What the launch waits for, while no host has taken it.'),
  /** What the current step has been waiting for, such as a remote or a lock. Only `status` gives it. */
  waitingFor: z.string().optional().describe('What the current step has been waiting for. Only status gives it.'),
  /** The id of the newer launch in the same group that stopped this one. */
  supersededBy: z.string().optional().describe('The newer launch of its group that stopped it.'),
  /** The name of the worker's host. */
  host: z.string().optional(),
  /** The id of the worker's host, which is part of the name of that host's own task queue. */
  hostId: z.string().optional().describe("Names the host's own task queue."),
  /** Where the launch runs: `local`, `worktree`, `sandbox`, or the name of a profile. */
  executor: z.string().optional(),
  /** The credential mode that this run uses. */
  credentials: z.enum(['managed', 'inherit']).optional(),
  /** The request's `group`. */
  group: z.string().optional(),
  /** The request's `owner`. */
  owner: z.string().optional(),
  /** The workspace's path, on the machine where the launch runs. */
  workspace: z.string().optional().describe("The workspace's path on the executor."),
  /** Whether `head` is a private commit of the checkout's uncommitted work. */
  dirty: z.boolean().optional().describe('Whether `head` is a private commit of uncommitted work.'),
  /** Whether the workspace has been removed, as the request's `keep` asked. */
  workspaceRemoved: z.boolean().optional(),
  /** The local branch in the workspace. Absent for a detached HEAD. */
  branch: z.string().optional(),
  /** The verified commit that the work started from. */
  head: z.string().optional().describe('The verified commit that the work started from.'),
  /** The branch to compare the work with. */
  base: baseSchema.optional(),
  /** What `resume --sync` did in this run. */
  sync: object({
    /** The commit that was merged with the work: the selection's new tip, or the base's. */
    commit: z.string(),
    /** The launch's `head` before this run. */
    previousHead: z.string(),
    /** The ref of the snapshot that holds the work as it was before the merge. */
    previousSnapshot: z.string(),
    /** The first paths that conflict, up to 200. */
    conflicts: z.array(z.string()),
  })
    .optional()
    .describe('What `resume --sync` merged in this run, and which paths conflict.'),
  /** The request's `companions`, by name. */
  companions: z
    .record(
      z.string(),
      object({
        /** The companion's verified commit. */
        head: z.string(),
        /** Its folder, on the machine where the launch runs. */
        path: z.string(),
      }),
    )
    .optional(),
  /** What the repository's `.slipway.yaml` gave. Absent unless the launch looks for that file. */
  repoConfig: object({
    /** The base's commit, in which the file was looked for. */
    commit: z.string(),
    /** The fields that came from the file, such as `setup` and `env.CI`. Empty if there is no such file. */
    fields: z.array(z.string()),
  })
    .optional()
    .describe("The fields that came from the repository's .slipway.yaml."),
  /** How the request's `warm.script` was handled. */
  warm: object({
    /** Whether the launch got a spare workspace. */
    spare: z.boolean(),
    /** Whether the warm script ran in this run. */
    ran: z.boolean(),
  })
    .optional()
    .describe('Whether the workspace was a spare, and whether the warm script ran in this run.'),
  /** Whether the agent has a terminal to attach to. */
  interactive: z.boolean().optional().describe('Whether the agent has a terminal to attach to.'),
  /** How the agent's last turn ended, and what it reported. Usage and cost are those of all turns of this run. */
  agent: agentResultSchema.optional(),
  /** What the launch proxy counted, over all runs of the launch. Absent on an executor without the proxy. */
  spend: object({
    /** Input and output tokens together, including cached ones. */
    tokens: z.number(),
    /** US dollars. Absent unless the worker's `prices` cover every model that was called. */
    usd: z.number().optional(),
  })
    .optional()
    .describe('What the launch proxy counted, over all runs. `tokens` is input and output together.'),
  /** What the launch proxy saw of the network in this run. Absent on an executor without the proxy. */
  network: object({
    /** The first 50 hosts that were refused, each in a form that `network.allow` accepts. */
    denied: z.array(z.string()).describe('The first 50 hosts that were refused in this run.'),
  }).optional(),
  /** The agent's work, recorded as a commit after the agent ended. */
  snapshot: snapshotSchema.optional(),
  /** Present if the run's machine or host was lost. The run's last checkpoint then takes the place of its snapshot. */
  checkpoint: object({
    /** When the checkpoint was taken, in ISO 8601. */
    takenAt: z.string(),
    /** How long before the end of the run that was. Anything that the agent changed in that time is lost. */
    ageSeconds: z.number(),
  })
    .optional()
    .describe('The checkpoint that is the snapshot, because the machine or the host was lost.'),
  /** Present if the host has shared storage. */
  storage: object({
    /** Whether the storage had all of the launch when the run ended. If not, the host keeps uploading. */
    isSafe: z.boolean(),
    /** What the storage lacked then: any of `record`, `work`, `conversation` and `log`. */
    pending: z.array(z.string()),
  })
    .optional()
    .describe('What the shared storage lacked when the run ended.'),
  /** Why the run failed. */
  failure: failureSchema.optional(),
  /** The text of each file in the request's `outputs`, by its path. */
  outputs: z.record(z.string(), z.string()).optional(),
  /** The parsed value of each valid file in the request's `outputSchemas`, by its path. */
  outputValues: z
    .record(z.string(), z.unknown())
    .optional()
    .describe('The parsed value of each file in `outputSchemas`.'),
  /** The latest check of this run. Absent if the request has nothing to check. */
  check: object({
    /** Whether the script succeeded, and the required files were valid. */
    passed: z.boolean(),
    /** The number of this attempt: one more than the number of earlier checks that failed. */
    attempts: z.int().describe('One more than the number of earlier checks that failed.'),
    /** The git tree that was checked. If the check passed, that is the tree of `snapshot`. */
    tree: z.string().describe('The git tree that was checked.'),
    /** The last 40 lines that the script printed, up to 4,000 characters, or why a required file is invalid. */
    output: z.string().describe('The last lines that the script printed, or why a required file is invalid.'),
  }).optional(),
  /** What the request's `publish` has published, also if it then failed. */
  published: publishedSchema.optional(),
  /** Problems that did not stop the launch. */
  warnings: z.array(z.string()),
  /** The steps that have ended, in order. */
  steps: z.array(
    object({
      /** The step's name. */
      name: z.enum(STEP_NAMES),
      /** How long the step took, in milliseconds. */
      ms: z.number(),
      /** True for the step that failed, and absent for the others. */
      failed: z.literal(true).optional(),
      /** For `runCheck`: whether the work passed. If it did not, and the step has not failed, another turn follows. */
      passed: z.boolean().optional(),
    }),
  ),
  /** The URL of the launch's page in the Temporal UI. Absent if the UI's address is not known. */
  ui: z.string().optional().describe("The launch's page in the Temporal UI."),
});

export const resultUpdateSchema = resultSchema.omit({ id: true, steps: true }).partial();

/** Why a launch or an operation failed, as plain data. `LaunchFailure` is the same as an error. */
export type Failure = z.infer<typeof failureSchema>;
/** A commit that records the workspace's working tree after the agent ended. */
export type Snapshot = z.infer<typeof snapshotSchema>;
/**
 * How the agent ended. Fields other than `name`, `exitCode` and `signal` are present only if the agent reports them.
 */
export type AgentResult = z.infer<typeof agentResultSchema>;
export type Base = z.infer<typeof baseSchema>;

/** The state of a launch, during or after its run. A field is absent until its value is known. */
export type Result = z.infer<typeof resultSchema>;

/** What one step adds to the result. */
export type ResultUpdate = z.infer<typeof resultUpdateSchema>;
