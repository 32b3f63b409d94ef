// slipway/workflows: for an orchestrator's own workflow code.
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
import type { LaunchRequest } from '../contract/request.ts';
import type { Result } from '../contract/result.ts';
import { DEFAULT_TASK_QUEUE } from '../contract/steps.ts';
import { launchSummary } from '../contract/summary.ts';

export type { LaunchRequest, Result };

type Launch = (request: LaunchRequest) => Promise<Result>;

export interface StartLaunchOptions {
  /** The queue that Slipway's workers poll. Default: `slipway`. */
  taskQueue?: string;
}

/**
 * Starts a launch as a child workflow. When the parent closes, the launch is cancelled and not terminated, so that it
 * cleans up. The handle's `result()` rejects if the launch fails: `failedLaunch` reads that error.
 */
export function startLaunch(
  request: LaunchRequest,
  { taskQueue = DEFAULT_TASK_QUEUE }: StartLaunchOptions = {},
): Promise<ChildWorkflowHandle<Launch>> {
  return startChild<Launch>('launch', {
    args: [request],
    taskQueue,
    workflowId: request.id || uuid4(),
    // The host's records make a second start return the first one's result.
    workflowIdReusePolicy: WorkflowIdReusePolicy.ALLOW_DUPLICATE,
    parentClosePolicy: ParentClosePolicy.REQUEST_CANCEL,
    cancellationType: ChildWorkflowCancellationType.WAIT_CANCELLATION_COMPLETED,
    staticSummary: launchSummary(request),
  });
}

/** The result of a child launch that failed, from the error of its `result()`. Undefined for any other error. */
export function failedLaunch(error: unknown): Result | undefined {
  const cause = error instanceof ChildWorkflowFailure && error.workflowType === 'launch' ? error.cause : undefined;
  return cause instanceof ApplicationFailure ? (cause.details?.[0] as Result | undefined) : undefined;
}
