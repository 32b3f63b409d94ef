import { z } from 'zod';
import { profileSchema } from '../../contract/profile.ts';
import { isPullRequest, requestSchema, type LaunchRequest } from '../../contract/request.ts';
import { baseSchema, failureSchema, resultSchema, resultUpdateSchema, snapshotSchema } from '../../contract/result.ts';
import { addStep, emptyResult, STEP_NAMES } from '../../contract/steps.ts';

export const RECORD_VERSION = 1;

const outcomeSchema = z.object({ ms: z.number(), found: resultUpdateSchema, failure: failureSchema.optional() });

const runSchema = z.object({
  /** Temporal's run id, and the server and namespace that gave it. */
  id: z.string(),
  temporal: z.string(),
  request: requestSchema,
  /** Where this run's part of the log begins. */
  logOffset: z.int(),
  /** Settled by `provision`: whether the run makes a checkout or goes on in an earlier run's, and has a setup. */
  plan: z.object({ checkout: z.boolean(), setup: z.boolean() }).optional(),
  credentials: z.enum(['managed', 'inherit']).optional(),
  /** How many processes its machine had lost for memory before the run began. */
  memoryKills: z.int().optional(),
  /** Settled by `clone`: the base's branch name. */
  base: z.string().optional(),
  /** What a prepare script changed in tracked files, as a stash commit, which a crash in the checkout must not lose. */
  preparedEdits: z.string().optional(),
  /** By their place in the run. A step without an outcome was cut short, or is still going on. */
  steps: z.record(
    z.string(),
    z.object({ name: z.enum(STEP_NAMES), startedAt: z.number(), outcome: outcomeSchema.optional() }),
  ),
  /** Set first when a run is closed. From then on no step starts. */
  isClosed: z.boolean().optional(),
  /** What closing had found when the snapshot was safe. */
  saved: resultUpdateSchema.optional(),
  /** Set last, when nothing is left to do for it. */
  end: z.object({ at: z.number(), found: resultUpdateSchema, result: resultSchema }).optional(),
});

const workspaceSchema = z.object({
  path: z.string(),
  /**
   * claimed: this launch's, with no checkout yet. ready: holds the checkout. spoiled: a script moved its HEAD.
   * contested: holds a branch that is not Slipway's to discard. removing: what is left of it may go.
   */
  state: z.enum(['claimed', 'ready', 'spoiled', 'contested', 'removing', 'removed']),
  /** Whether an agent, or a person between two runs, may have worked in it. */
  worked: z.boolean(),
  /** Ignored files that were copied in, which no snapshot takes. */
  copied: z.array(z.string()).optional(),
  /** An agent has worked in it since the last snapshot. */
  isUnsaved: z.boolean().optional(),
  /** Whether a worktree's branch stayed when the worktree was removed. */
  isBranchKept: z.boolean().optional(),
  /** Where a script had moved HEAD to, when the workspace was found spoiled. */
  scriptTip: z.string().optional(),
  /** The spare that it was, whose folder has the HOME of the warm script. */
  spare: z.string().optional(),
  /** The commit that the spare was made at, unless its files have been discarded since. */
  spareHead: z.string().optional(),
  /** The hash of the warm script whose work it holds, and the run that ran it. */
  warmed: z.object({ script: z.string(), runId: z.string() }).optional(),
});

const checkoutSchema = z.object({
  /** Absent for a detached worktree. */
  branch: z.string().optional(),
  head: z.string(),
  base: baseSchema,
  /** Where a worktree's branch stood when the worktree was made again, if not at `head`. */
  tip: z.string().optional(),
});

const snapshotRecordSchema = snapshotSchema.extend({
  tree: z.string(),
  /** Where a worktree's HEAD stood. */
  tip: z.string().optional(),
  /** The latest commit of origin's branch that the agent had pushed or pulled. */
  published: z.string().optional(),
});

const appliedSchema = z.object({
  tree: z.string(),
  into: z.string(),
  /** Absent where it went into the working files. */
  commit: z.string().optional(),
});

const spareSchema = z.object({
  /** Stands for its recipe. */
  key: z.string(),
  readyAt: z.number().optional(),
  takenBy: z.string().optional(),
  /** What the script did that a launch may miss: the names that it made in its HOME, and a change of git's settings. */
  inHome: z.array(z.string()).optional(),
  hadConfigured: z.boolean().optional(),
});

export const recordSchema = z.object({
  version: z.literal(RECORD_VERSION),
  id: z.string(),
  /** Origin's address, as of the first run: a worktree's is in a configuration that the agent can change. */
  origin: z.string().optional(),
  /** Where a worktree's checkout pushed to then, if not to origin's address. */
  pushUrl: z.string().optional(),
  /** Written before a remote machine is made. `root` is Slipway's folder there, once it has been reached. */
  remote: z.object({ name: z.string(), profile: profileSchema, root: z.string().optional() }).optional(),
  /** Only in the record of a spare workspace. */
  spare: spareSchema.optional(),
  workspace: workspaceSchema.optional(),
  /** Written before the branch is made, so that a second dispatch and a resume go on with the same commit. */
  checkout: checkoutSchema.optional(),
  /** The latest snapshot, and the run that took it. */
  snapshot: snapshotRecordSchema.extend({ runId: z.string() }).optional(),
  applied: z.array(appliedSchema).optional(),
  /** Each snapshot's tree that was pushed, with the commit at which that left the remote's branch. */
  pushed: z.array(z.object({ tree: z.string(), commit: z.string() })).optional(),
  runs: z.tuple([runSchema], runSchema),
});

/** What exists on this host for one launch. What happened to it is in Temporal. */
export type LaunchRecord = z.infer<typeof recordSchema>;
export type RunRecord = z.infer<typeof runSchema>;
export type StepOutcome = z.infer<typeof outcomeSchema>;
export type WorkspaceRecord = z.infer<typeof workspaceSchema>;
export type SnapshotRecord = z.infer<typeof snapshotRecordSchema>;
export type Checkout = z.infer<typeof checkoutSchema>;

export function lastRun({ runs }: LaunchRecord): RunRecord {
  return runs.at(-1) ?? runs[0];
}

export function findRun(record: LaunchRecord | undefined, runId: string): RunRecord | undefined {
  return record?.runs.find(({ id }) => id === runId);
}

export function hasAgentStarted({ steps }: RunRecord): boolean {
  return Object.values(steps).some(({ name, outcome }) => name === 'startAgent' && outcome && !outcome.failure);
}

/** Any launch may get a spare, so one is made with no more rights or variables than a pull request has. */
export function isRestricted({ spare }: LaunchRecord, request: LaunchRequest): boolean {
  return isPullRequest(request) || spare !== undefined;
}

/** The trees of the snapshots that were applied or pushed. */
export function deliveredTrees({ applied = [], pushed = [] }: LaunchRecord): string[] {
  return [...applied, ...pushed].map(({ tree }) => tree);
}

export function resultOf({ id }: Pick<LaunchRecord, 'id'>, run: RunRecord) {
  const steps = Object.values(run.steps);
  return (
    run.end?.result ??
    steps.reduce((sum, { name, outcome }) => (outcome ? addStep(sum, name, outcome) : sum), emptyResult(id))
  );
}
