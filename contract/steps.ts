import type { Failure, ResultUpdate, Result } from './result.ts';
import { STEP_NAMES, type StepName } from './step-names.ts';

export { STEP_NAMES, type StepName };

export const DEFAULT_TASK_QUEUE = 'slipway';

/** The failure type of a step whose worker is shutting down. The step is scheduled anew. */
export const WORKER_SHUTDOWN = 'WorkerShutdown';

/** What a workflow was started with. It is unchecked until a worker has read it. */
export interface RunInput {
  kind: 'launch' | 'resume';
  request: unknown;
  /** The host that has the launch already, where the caller knows it. */
  hostId?: string;
  /** Nobody has made sure that no host has this id yet, as the SDK does. */
  mayBeRepeat?: boolean;
}

/** The step's place in its run. A second dispatch has the same, and so finds the first one's work. */
export interface StepCall {
  place: number;
}

/** What an activity answers with. */
export interface StepReport {
  ms: number;
  found: ResultUpdate;
}

/** The first detail of an activity's failure. */
export interface FailedStepReport extends StepReport {
  failure: Failure;
}

export interface Timing {
  /** A step that is silent for this long has lost its worker. */
  heartbeatMs: number;
  /** A host that takes no step for this long is lost. */
  hostLostMs: number;
}

/** Which of the optional steps a run needs. */
export interface StepPlan {
  checkout: boolean;
  setup: boolean;
}

export type RunEnding =
  { state: 'completed' } | { state: 'stopped'; supersededBy?: string } | { state: 'failed'; failure: Failure };

export function emptyResult(id: string): Result {
  return { id, state: 'preparing', labels: {}, warnings: [], steps: [] };
}

/** The result after one more step. The workflow, the host's record and the SDK all build theirs with this. */
export function addStep(
  result: Result,
  name: StepName,
  { ms, found, failure }: StepReport & { failure?: Failure },
): Result {
  const { warnings, steps, ...known } = result;
  const { warnings: added = [], ...news } = found;
  // A host's "not now" is no step that has ended, and whatever comes next ends the wait.
  if (news.waiting !== undefined) return { ...result, ...news };
  delete known.waiting;
  const step = { name, ms, ...(failure && { failed: true as const }) };
  return { ...known, ...news, warnings: [...warnings, ...added], steps: [...steps, step] };
}

export function hasEnded({ state }: Result): boolean {
  return state !== 'preparing' && state !== 'running';
}
