import type { Failure, ResultUpdate, Result } from './result.ts';
import { STEP_NAMES, type StepName } from './step-names.ts';

export { STEP_NAMES, type StepName };

export const DEFAULT_TASK_QUEUE = 'slipway';
export const DEFAULT_MAX_CRASHES = 100;

/** The failure type of a step whose worker is shutting down. The workflow schedules the step again. */
export const WORKER_SHUTDOWN = 'WorkerShutdown';
/** The detail of such a failure if the step was lost, as in a crash, and a worker has failed it afterwards. */
export const STEP_LOST = 'lost';

/** How many heartbeats an activity sends within its heartbeat timeout. */
export const HEARTBEATS_PER_TIMEOUT = 4;
/** The activities that only wait for an agent. They send ten heartbeats in `hostLost`, since each one is billed. */
export const WAITING_ACTIVITIES: readonly string[] = ['awaitAgent', 'awaitQuestion'];

/**
 * The input that a workflow was started with, stored in payloads as `order`. `request` is not validated until a worker
 * reads it.
 */
export interface RunInput {
  kind: 'launch' | 'resume';
  request: unknown;
  /** True if `request` was left out for its size. The worker then reads it from the workflow's history. */
  isRequestOmitted?: boolean;
  /** The host that already has the launch, if the caller knows it. */
  hostId?: string;
  /**
   * True if nobody has checked that no host already has a launch with this id. The SDK checks that before it starts a
   * launch.
   */
  mayBeRepeat?: boolean;
}

/** The argument of each step's activity, except pickHost, snapshot and failLaunch. */
export interface StepCall {
  /**
   * The step's index in its run. A step that is dispatched again has the same index, by which it finds the work of the
   * earlier attempt.
   */
  place: number;
}

/** The value that a step's activity returns. */
export interface StepReport {
  /** How long the step took. */
  ms: number;
  /** The fields that the step adds to the result. */
  found: ResultUpdate;
  /** Only from `fetchRef`: when the host began the fetch that decided the commit, by its own clock. */
  refSeenAt?: number;
}

/** The first entry in the `details` of a failed activity's `ApplicationFailure`. */
export interface FailedStepReport extends StepReport {
  failure: Failure;
}

export interface Timing {
  /** A step's heartbeat timeout. After this long without a heartbeat, the step's worker counts as dead. */
  heartbeatMs: number;
  /** A host that picks up no step for this long counts as lost. */
  hostLostMs: number;
  /** How often a worker may die during one step. A worker of the first release does not send it. */
  maxCrashes?: number;
}

/** Which of the optional steps a run needs. */
export interface StepPlan {
  checkout: boolean;
  setup: boolean;
  sync?: boolean;
  companions?: boolean;
  publish?: boolean;
  /** Whether the host can give the agent a message. One of the first release cannot. */
  messages?: boolean;
  /** Whether the agent may wait for a person's permission. */
  questions?: boolean;
  /** Whether the host uploads the launch to a shared storage. */
  stored?: boolean;
  /** Whether the host's worker itself fails the steps that a dead worker has left, so that slow heartbeats are enough. */
  slowHeartbeats?: boolean;
}

/** The commit that a launch of a group expects at a ref that can move. */
export interface Expectation {
  /** Identifies the repository and the ref. */
  ref: string;
  /** The commit's id, or its start. */
  commit: string;
}

/** How a run ended. Payloads store it as `ending`. */
export type RunEnding = Pick<Result, 'undelivered'> &
  ({ state: 'completed' } | { state: 'stopped'; supersededBy?: string } | { state: 'failed'; failure: Failure });

export function emptyResult(id: string): Result {
  return { id, state: 'preparing', labels: {}, warnings: [], steps: [] };
}

/**
 * Returns the result with one more step added. The workflow, the host's record and the SDK all build their result with
 * this function.
 */
export function addStep(
  result: Result,
  name: StepName,
  { ms, found, failure }: StepReport & { failure?: Failure },
): Result {
  const { warnings, steps, ...known } = result;
  const { warnings: added = [], ...updates } = found;
  // A report with `waiting` means that the host cannot take the launch yet, so it does not count as a finished step.
  // Any other report ends the wait.
  if (updates.waiting !== undefined) return { ...result, ...updates };
  delete known.waiting;
  // A turn after a check that passed makes that check out of date.
  if (name === 'startAgent' && known.check?.passed) delete known.check;
  const step = {
    name,
    ms,
    ...(failure && { failed: true as const }),
    ...(name === 'runCheck' && found.check && { passed: found.check.passed }),
  };
  return { ...known, ...updates, warnings: [...warnings, ...added], steps: [...steps, step] };
}

export function hasEnded({ state }: Result): boolean {
  return state !== 'preparing' && state !== 'running';
}

/** How many turns the agent has begun in a run with these steps. */
export function countTurns(steps: { name: StepName }[]): number {
  return steps.filter(({ name }) => name === 'startAgent').length;
}

/** Copies a run's outcome to its entry in `runs`. The host wrote that entry before publishing, or never, if it was lost. */
export function withOutcomeInRuns(result: Result): Result {
  const { runs, run, state, failure } = result;
  if (!runs) return result;
  const outcome = { state, ...(failure && { code: failure.code }) };
  return { ...result, runs: runs.map((summary) => (summary.run === run ? { ...summary, ...outcome } : summary)) };
}
