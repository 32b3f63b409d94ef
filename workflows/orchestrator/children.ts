import {
  ApplicationFailure,
  ChildWorkflowCancellationType,
  ChildWorkflowFailure,
  executeChild,
  ParentClosePolicy,
  uuid4,
  WorkflowIdReusePolicy,
} from '@temporalio/workflow';
import { launchRunning, toFailure } from '../../contract/failure.ts';
import { operationId } from '../../contract/id.ts';
import type { Failure } from '../../contract/result.ts';
import { DEFAULT_TASK_QUEUE } from '../../contract/steps.ts';

/** The options that every function of `slipway/workflows` takes. */
export interface StartLaunchOptions {
  /**
   * The task queue that Slipway's workers poll.
   *
   * @default 'slipway'
   */
  taskQueue?: string;
}

/** The options of each child workflow. It is cancelled with its parent, rather than terminated, so that it cleans up. */
export function childOptions(workflowId: string, { taskQueue = DEFAULT_TASK_QUEUE }: StartLaunchOptions) {
  return {
    taskQueue,
    workflowId,
    // Reusing an id is safe: the host finds the launch's record and returns the first run's result.
    workflowIdReusePolicy: WorkflowIdReusePolicy.ALLOW_DUPLICATE,
    parentClosePolicy: ParentClosePolicy.REQUEST_CANCEL,
    cancellationType: ChildWorkflowCancellationType.WAIT_CANCELLATION_COMPLETED,
  };
}

/** Runs one of Slipway's workflows for the launch `id`, which is its first argument. */
export function runOperation<T>(type: string, id: string, args: unknown[], options: StartLaunchOptions): Promise<T> {
  return executeChild<(...all: unknown[]) => Promise<T>>(type, {
    ...childOptions(operationId(id, type, uuid4()), options),
    args: [id, ...args],
  });
}

/** The first detail of the failure of a child workflow. */
export function failureDetail(error: unknown): { failure?: Failure } | undefined {
  const cause = error instanceof ChildWorkflowFailure ? error.cause : undefined;
  return cause instanceof ApplicationFailure ? (cause.details?.[0] as { failure?: Failure } | undefined) : undefined;
}

/**
 * Extracts Slipway's failure, with its `code` and `hint`, from the error that a launch or an operation rejected with.
 * Returns undefined for any other error.
 */
export function failureOf(error: unknown): Failure | undefined {
  return isAlreadyRunning(error) ? toFailure(launchRunning(error.workflowId)) : failureDetail(error)?.failure;
}

/** Whether a child could not start, because a workflow with its id is running. */
export function isAlreadyRunning(error: unknown): error is Error & { workflowId: string } {
  return error instanceof Error && error.name === 'WorkflowExecutionAlreadyStartedError';
}
