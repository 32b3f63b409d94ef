import * as z from 'zod';
import { companionsSchema } from '../../contract/companions.ts';
import { milliseconds } from '../../contract/duration.ts';
import { profileSchema } from '../../contract/profile.ts';
import { publishedSchema, reviewSchema } from '../../contract/publish.ts';
import { repoConfigSchema, withRepoConfig } from '../../contract/repo-config.ts';
import {
  isPullRequest,
  launchInputSchema,
  requestSchema,
  syncSchema,
  type LaunchRequest,
} from '../../contract/request.ts';
import {
  agentResultSchema,
  baseSchema,
  failureSchema,
  resultSchema,
  resultUpdateSchema,
} from '../../contract/result.ts';
import { STEP_NAMES } from '../../contract/step-names.ts';
import { addStep, emptyResult } from '../../contract/steps.ts';
import { turnSchema } from './turns.ts';
import {
  appliedSchema,
  checkpointSchema,
  inheritedWorkSchema,
  pushedSchema,
  setupTreesSchema,
  snapshotRecordSchema,
  type CheckpointRecord,
  type SetupTrees,
} from './work.ts';

export const RECORD_VERSION = 2;

const outcomeSchema = z.object({
  ms: z.number(),
  found: resultUpdateSchema,
  failure: failureSchema.optional(),
  refSeenAt: z.number().optional(),
});

const planSchema = z.object({
  checkout: z.boolean(),
  setup: z.boolean(),
  sync: z.boolean().optional(),
  companions: z.boolean().optional(),
  publish: z.boolean().optional(),
  messages: z.boolean().optional(),
  questions: z.boolean().optional(),
  stored: z.boolean().optional(),
  slowHeartbeats: z.boolean().optional(),
});

const syncRecordSchema = z.object({
  target: syncSchema,
  /** The prefix that the merged commit's id must have. */
  expectSha: z.string().optional(),
  /** Set once the merged work is the launch's snapshot. */
  done: resultSchema.shape.sync,
});

const publicationSchema = z.object({
  /** Random text in what is posted, by which Slipway finds it again. Nobody else can know it beforehand. */
  marker: z.string(),
  /** Where the pull request's diff begins. Only for a review file. */
  mergeBase: z.string().optional(),
  /** The valid review file of the last turn, with secrets masked. */
  review: reviewSchema.optional(),
  /** Set before the forge is asked to open a pull request, whose answer may then be lost. */
  mayHaveOpened: z.boolean().optional(),
  /** Whether the branch and its pull request are published. */
  isBranchDone: z.boolean().optional(),
  /** Set by a stop that came after the run had completed. Its `publish` step may then not begin. */
  isStopped: z.boolean().optional(),
  published: publishedSchema.optional(),
});

const runSchema = z.object({
  /** Temporal's run id. `temporal` names the server and namespace that the run belongs to. */
  id: z.string(),
  temporal: z.string(),
  request: requestSchema,
  /** Where this run's part of the log begins. */
  logOffset: z.int(),
  /** Set by `provision`: which steps the run needs. `checkout` is false if it reuses an earlier run's. */
  plan: planSchema.optional(),
  /** Present for `resume --sync`. */
  sync: syncRecordSchema.optional(),
  /** Set by `resume --no-check`, until a resume gives a check script: the check of `.slipway.yaml` does not apply either. */
  isCheckDropped: z.boolean().optional(),
  credentials: z.enum(['managed', 'inherit']).optional(),
  /** How many processes the OOM killer had killed on the run's machine before the run began. */
  memoryKills: z.int().optional(),
  /** Set by `clone`: the name of the base branch. */
  base: z.string().optional(),
  /** When the fetch began whose refs the checkout uses. */
  refSeenAt: z.number().optional(),
  /** A stash commit of the prepare script's edits to tracked files, so that a crash during checkout keeps them. */
  preparedEdits: z.string().optional(),
  /** The workspace's trees before and after this run's scripts. Absent if they are known to have changed nothing. */
  setupTrees: setupTreesSchema.optional(),
  /** Keyed by step index. A step without an outcome was interrupted, or is still running. */
  steps: z.record(
    z.string(),
    z.object({ name: z.enum(STEP_NAMES), startedAt: z.number(), outcome: outcomeSchema.optional() }),
  ),
  turns: z.array(turnSchema).optional(),
  /** The latest message that was sent to the agent, its turn, and the end of the earlier messages. */
  message: z.object({ turn: z.int(), text: z.string(), earlier: z.string() }).optional(),
  /**
   * The numbers that the agent last reported for its conversation, which for some agents include earlier runs. Absent in
   * a run of the first release, whose result has those numbers.
   */
  reported: agentResultSchema.pick({ session: true, usage: true, costUsd: true }).optional(),
  /** The session of an earlier run that the agent was told to continue. */
  resumedSession: z.string().optional(),
  /** The folder on the launch's machine that the agent's `sessionFiles` are relative to. */
  sessionFolder: z.string().optional(),
  /** The latest session whose files were copied to the host. */
  savedSession: z.string().optional(),
  /** Whether a turn ended before the agent had reported what it used. */
  isUsagePartial: z.boolean().optional(),
  /** The first of the run's ports. */
  port: z.int().optional(),
  /** Set by `preparePublish`. */
  publication: publicationSchema.optional(),
  /** The masked text of each required file, as the last checked turn left it. It is empty until then. */
  requiredFiles: z.record(z.string(), z.string()).optional(),
  /** Set when closing begins. From then on no step starts. */
  isClosed: z.boolean().optional(),
  /** What had been reported when the run's latest snapshot was saved, by a check or by closing. */
  saved: resultUpdateSchema.optional(),
  /** How often closing had to start again before the workspace was released. */
  closeRestarts: z.int().optional(),
  /** Whether the whole run is in a file of its own. This entry then has only what later runs need. */
  isArchived: z.boolean().optional(),
  /** Set when closing has finished. Publishing may follow, and then updates `result`. */
  end: z.object({ at: z.number(), found: resultUpdateSchema, result: resultSchema }).optional(),
});

const pendingSyncSchema = z.object({
  /** The launch's head, its base's commit and the workspace's tree, before the sync. */
  before: z.object({ head: z.string(), base: z.string(), tree: z.string() }),
  /** The commit that was merged with the work. */
  commit: z.string(),
  /** The new commits of the refs that track origin's. */
  refs: z.record(z.string(), z.string()),
});

const workspaceSchema = z.object({
  path: z.string(),
  /**
   * - claimed: belongs to this launch, and has no checkout yet.
   * - ready: holds the checkout.
   * - spoiled: a script moved its HEAD.
   * - contested: holds a conflicting branch, which Slipway must not discard.
   * - removing: removal has begun, so any remaining files may be deleted.
   */
  state: z.enum(['claimed', 'ready', 'spoiled', 'contested', 'removing', 'removed']),
  /** Whether an agent, or a person between two runs, may have worked in the workspace. */
  worked: z.boolean(),
  /** Ignored files that were copied in. Snapshots leave them out. */
  copied: z.array(z.string()).optional(),
  /** Whether an agent has worked in the workspace since the last snapshot. */
  isUnsaved: z.boolean().optional(),
  /** Whether a worktree's branch stayed when the worktree was removed. */
  isBranchKept: z.boolean().optional(),
  /** The commit that a script had moved HEAD to, when the workspace was marked `spoiled`. */
  scriptTip: z.string().optional(),
  /** The id of the spare that became this workspace. The spare's folder holds the warm script's HOME. */
  spare: z.string().optional(),
  /** The commit that the spare was made at, unless its files have been discarded since. */
  spareHead: z.string().optional(),
  /** The hash of the warm script that has run in the workspace, and the run that ran it. */
  warmed: z.object({ script: z.string(), runId: z.string(), variablesFile: z.string().optional() }).optional(),
  /** The file in which the latest setup script has set variables. `warmed.variablesFile` is the warm script's. */
  variablesFile: z.string().optional(),
  /** Present until a sync has written its result to the workspace. */
  pendingSync: pendingSyncSchema.optional(),
});

const checkoutSchema = z.object({
  /** Absent for a detached worktree. */
  branch: z.string().optional(),
  head: z.string(),
  base: baseSchema,
  /** The tip of a worktree's branch when the worktree was recreated, if that was not `head`. */
  tip: z.string().optional(),
});

const spareSchema = z.object({
  /** Identifies the configuration that the spare was made for. */
  key: z.string(),
  readyAt: z.number().optional(),
  takenBy: z.string().optional(),
  /** The files and folders that the warm script created in its HOME. A launch may not see them. */
  inHome: z.array(z.string()).optional(),
  /** Whether the warm script changed the repository's git configuration. A launch may not see that change. */
  hadConfigured: z.boolean().optional(),
});

const remoteSchema = z.object({
  name: z.string(),
  profile: profileSchema,
  /** Slipway's folder on the machine, set after the first connection. */
  root: z.string().optional(),
  /** The id of the spare whose machine the launch has taken over. */
  spare: z.string().optional(),
});

const startSchema = z.object({
  head: z.string(),
  work: inheritedWorkSchema.optional(),
  /** For a rerun: the commit whose `.slipway.yaml` the original started with. */
  repoConfigCommit: z.string().optional(),
});

const companionSchema = z.object({
  /** The request's entry that this was checked out for. */
  request: companionsSchema.valueType,
  /** The request of a launch that would have made this checkout. */
  selection: requestSchema,
  /** Once it is known, a resume checks the companion out from here again. */
  start: startSchema.optional(),
  /** The tree of its files, once it is checked out. */
  tree: z.string().optional(),
});

export const recordSchema = z.object({
  version: z.literal(RECORD_VERSION),
  id: z.string(),
  /** The request as the caller gave it, if the first run's has more: from its source, or from the worker. */
  given: launchInputSchema.optional(),
  /** With `from` or `rerunOf`: where the launch starts, whatever its selected ref is at. */
  start: startSchema.optional(),
  /** What the setups of the launch's source changed. A sync moves these along with the launch's own. */
  inheritedSetups: z.array(setupTreesSchema).optional(),
  /** The repository's `.slipway.yaml`, as far as it applies here. It was read from `commit`, and before any sync from `firstCommit`. */
  repoConfig: z.object({ commit: z.string(), firstCommit: z.string().optional(), file: repoConfigSchema }).optional(),
  companions: z.record(z.string(), companionSchema).optional(),
  /** For a rerun: the first checkout of each companion that a resume has replaced. */
  replacedCompanions: z.record(z.string(), companionSchema).optional(),
  /** The pull request that `publish` last opened or found, and the commit that its branch was at. */
  pullRequest: z.object({ number: z.int(), url: z.string(), branch: z.string(), commit: z.string() }).optional(),
  /** Origin's URL at the first run. It is recorded because the agent can change a worktree's git configuration. */
  origin: z.string().optional(),
  /** The push URL of a worktree's repository at the first run, if it differed from `origin`. */
  pushUrl: z.string().optional(),
  /** For a clone of a checkout: that checkout's path and its own remote, as of the latest run. */
  ownRemote: z.object({ checkout: z.string(), url: z.string(), isPartial: z.boolean() }).optional(),
  /** For a worktree: a digest of each of the checkout's git settings that name a program or an address, by its key. */
  settingDigests: z.record(z.string(), z.string()).optional(),
  /** For a worktree: the refs of the checkout's branches at the first run. */
  localBranches: z.array(z.string()).optional(),
  /** Written before a remote machine is created. */
  remote: remoteSchema.optional(),
  /** The port of the launch proxy's forwarder on that machine. Present if the latest run has the proxy. */
  proxyPort: z.int().optional(),
  /** Only in the record of a spare workspace. */
  spare: spareSchema.optional(),
  workspace: workspaceSchema.optional(),
  /** Written before the branch is created, so that a retried activity and a resume use the same commit. */
  checkout: checkoutSchema.optional(),
  /** The latest snapshot, and the run whose agent's work it is. That is empty if the work may have gone on since, or is not this launch's. */
  snapshot: snapshotRecordSchema.extend({ runId: z.string() }).optional(),
  /** The latest checkpoint. Read it with `checkpointOf`. */
  checkpoint: checkpointSchema.optional(),
  /**
   * Each publication's marker is derived from `seed` and `count`, the number of earlier ones. A host that takes the launch
   * over therefore finds what its last owner posted, even if the storage never learnt of it.
   */
  publications: z.object({ seed: z.string(), count: z.int() }).optional(),
  /** A run whose work the storage lacked when this host took over, and the launch's snapshot at that time. */
  unstoredRun: z.object({ run: z.int(), snapshot: z.string().optional() }).optional(),
  /** This host's number among the launch's owners. Present if it has taken the launch over from another. */
  ownerNumber: z.int().optional(),
  /** The work that former owners had beyond their last upload, which they stored when they came back. */
  lateWork: z.array(z.object({ ownerNumber: z.int(), host: z.string(), ref: z.string() })).optional(),
  applied: z.array(appliedSchema).optional(),
  pushed: z.array(pushedSchema).optional(),
  runs: z.tuple([runSchema], runSchema),
});

/** The state of one launch on this host. The launch's history is in Temporal. */
export type LaunchRecord = z.infer<typeof recordSchema>;
export type RunRecord = z.infer<typeof runSchema>;
export type StepOutcome = z.infer<typeof outcomeSchema>;
export type WorkspaceRecord = z.infer<typeof workspaceSchema>;
export type SnapshotRecord = z.infer<typeof snapshotRecordSchema>;
export type Checkout = z.infer<typeof checkoutSchema>;
export type Start = z.infer<typeof startSchema>;
export type CompanionRecord = z.infer<typeof companionSchema>;

/** A run's request, with the defaults that its repository gives. */
export function requestOf(record: Pick<LaunchRecord, 'repoConfig'>, run: RunRecord): LaunchRequest {
  const defaults = repoDefaultsOf(record, run);
  return defaults ? withRepoConfig(run.request, defaults) : run.request;
}

/** What applies to a run of its repository's `.slipway.yaml`. */
export function repoDefaultsOf({ repoConfig }: Pick<LaunchRecord, 'repoConfig'>, run: RunRecord) {
  if (!run.request.repoConfig || !repoConfig) return undefined;
  const { check: _, ...withoutCheck } = repoConfig.file;
  return run.isCheckDropped ? withoutCheck : repoConfig.file;
}

/** What each setup that the launch's work has been through changed, oldest first. */
export function setupsOf({ inheritedSetups = [], runs }: LaunchRecord): SetupTrees[] {
  return [...inheritedSetups, ...runs.flatMap(({ setupTrees }) => setupTrees ?? [])];
}

/** The latest checkpoint, unless a snapshot has been taken since. */
export function checkpointOf({ checkpoint, snapshot }: LaunchRecord): CheckpointRecord | undefined {
  return checkpoint?.follows === snapshot?.commit ? checkpoint : undefined;
}

/** The spare that a launch has taken, if any. */
export function spareIdOf({ remote, workspace }: LaunchRecord): string | undefined {
  return remote?.spare ?? workspace?.spare;
}

export function ownerNumberOf({ ownerNumber = 1 }: LaunchRecord): number {
  return ownerNumber;
}

export function lastRun({ runs }: LaunchRecord): RunRecord {
  return runs.at(-1) ?? runs[0];
}

export function findRun(record: LaunchRecord | undefined, runId: string): RunRecord | undefined {
  return record?.runs.find(({ id }) => id === runId);
}

/** When the agent's time is up, for all turns. It counts from the first turn's start, which is no later than the end of that step. */
export function agentDeadlineOf({ steps }: RunRecord, timeout: string | undefined): number | undefined {
  const { startedAt, outcome } = Object.values(steps).find(({ name }) => name === 'startAgent') ?? {};
  if (timeout === undefined) return undefined;
  return (outcome && startedAt !== undefined ? startedAt + outcome.ms : Date.now()) + milliseconds(timeout);
}

export function hasAgentStarted({ steps }: RunRecord): boolean {
  return Object.values(steps).some(({ name, outcome }) => name === 'startAgent' && outcome && !outcome.failure);
}

/**
 * Whether a run gets only the rights and variables of a pull request. A spare is restricted too, because a pull
 * request's launch may take it.
 */
export function isRestricted({ spare }: LaunchRecord, request: LaunchRequest): boolean {
  return isPullRequest(request) || spare !== undefined;
}

/** What a run's own processes may do at origin with managed credentials. Undefined if they get no credential. */
export function leaseRights(record: LaunchRecord, request: LaunchRequest): 'read' | 'write' | undefined {
  if (!isRestricted(record, request)) return request.access ?? 'write';
  return record.spare === undefined && request.trusted && request.access === 'read' ? 'read' : undefined;
}

/** Whether a run is making its checkout, which no code of the repository has touched yet. */
export function isCheckingOut({ workspace }: LaunchRecord, { plan }: RunRecord): boolean {
  return plan ? plan.checkout && workspace?.state === 'claimed' : workspace === undefined;
}

/** The trees of the snapshots that were applied or pushed. */
export function deliveredTrees({ applied = [], pushed = [] }: LaunchRecord): string[] {
  return [...applied, ...pushed].map(({ tree }) => tree);
}

/** A run's final result or, if it has not ended, the result of its steps so far. */
export function resultOf({ id }: Pick<LaunchRecord, 'id'>, run: RunRecord) {
  const steps = Object.values(run.steps);
  return (
    run.end?.result ??
    steps.reduce((result, { name, outcome }) => (outcome ? addStep(result, name, outcome) : result), emptyResult(id))
  );
}
