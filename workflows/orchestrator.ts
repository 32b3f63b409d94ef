// The `slipway/workflows` entry point, for starting launches from your own workflow code.
import {
  ApplicationFailure,
  ChildWorkflowCancellationType,
  ChildWorkflowFailure,
  ParentClosePolicy,
  startChild,
  uuid4,
  WorkflowIdReusePolicy,
  type ChildWorkflowHandle,
} from '@temporalio/workflow';
import type { LaunchInput, LaunchRequest } from '../contract/request.ts';
import type { Result } from '../contract/result.ts';
import { DEFAULT_TASK_QUEUE } from '../contract/steps.ts';
import { launchSummary } from '../contract/summary.ts';

export type { LaunchInput, LaunchRequest, Result };

type Launch = (request: LaunchInput) => Promise<Result>;

/** Options for {@link startLaunch}. */
export interface StartLaunchOptions {
  /**
   * The task queue that Slipway's workers poll.
   *
   * @default 'slipway'
   */
  taskQueue?: string;
}

/**
 * Starts a launch as a child workflow, and resolves with its handle. The child's workflow id is `request.id`, or a
 * random UUID if the request has none.
 *
 * When the parent closes, the launch is cancelled rather than terminated, so that it cleans up. The handle's `result()`
 * rejects if the launch fails: pass that error to {@link failedLaunch} to get the result.
 */
export function startLaunch(
  request: LaunchInput,
  { taskQueue = DEFAULT_TASK_QUEUE }: StartLaunchOptions = {},
): Promise<ChildWorkflowHandle<Launch>> {
  return startChild<Launch>('launch', {
    args: [request],
    taskQueue,
    workflowId: request.id || uuid4(),
    // Reusing an id is safe: the host finds the launch's record and returns the first run's result.
    workflowIdReusePolicy: WorkflowIdReusePolicy.ALLOW_DUPLICATE,
    parentClosePolicy: ParentClosePolicy.REQUEST_CANCEL,
    cancellationType: ChildWorkflowCancellationType.WAIT_CANCELLATION_COMPLETED,
    staticSummary: launchSummary(request),
  });
}

/**
 * Extracts a failed child launch's result from the error that its `result()` rejected with. Returns undefined for any
 * other error.
 */
export function failedLaunch(error: unknown): Result | undefined {
  const cause = error instanceof ChildWorkflowFailure && error.workflowType === 'launch' ? error.cause : undefined;
  return cause instanceof ApplicationFailure ? (cause.details?.[0] as Result | undefined) : undefined;
}
