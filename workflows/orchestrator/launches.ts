import {
  CancellationScope,
  ChildWorkflowFailure,
  startChild,
  uuid4,
  type ChildWorkflowHandle,
} from '@temporalio/workflow';
import type { WaitCall } from '../../contract/calls.ts';
import { isRejectedBeforeRun } from '../../contract/failure.ts';
import type { LaunchInput, RequestChanges, ResumeChanges } from '../../contract/request.ts';
import type { Result } from '../../contract/result.ts';
import { emptyResult } from '../../contract/steps.ts';
import { launchSummary } from '../../contract/summary.ts';
import {
  childOptions,
  failureDetail,
  failureOf,
  isAlreadyRunning,
  runOperation,
  type StartLaunchOptions,
} from './children.ts';

type Launch = (request: LaunchInput) => Promise<Result>;

/** A run of a launch that is a child of the calling workflow. Its `workflowId` is the launch's id. */
export type LaunchHandle = Pick<ChildWorkflowHandle<Launch>, 'workflowId' | 'firstExecutionRunId' | 'result'>;

/** Options for {@link waitForLaunch}. */
export interface WaitForLaunchOptions extends StartLaunchOptions {
  /**
   * Also resolves when the agent asks for permission. The result then has `question`.
   *
   * @default false
   */
  orQuestion?: boolean;
}

/**
 * Starts a launch as a child workflow, and resolves with its handle. The child's workflow id is `request.id`, or a
 * random UUID if the request has none.
 *
 * It rejects if a workflow with that id is running: {@link runLaunch} waits for that one instead. The handle's `result()`
 * rejects if the launch fails or is stopped, and {@link resultOf} does not.
 */
export function startLaunch(
  request: LaunchInput,
  options: StartLaunchOptions = {},
): Promise<ChildWorkflowHandle<Launch>> {
  return startChild<Launch>('launch', {
    ...childOptions(request.id || uuid4(), options),
    args: [request],
    staticSummary: launchSummary(request),
  });
}

/** Runs a finished launch again, in its workspace, as a child workflow. It rejects if the launch is running. */
export function startResume(
  id: string,
  changes: ResumeChanges = {},
  options: StartLaunchOptions = {},
): Promise<LaunchHandle> {
  return startChild<(changes: ResumeChanges) => Promise<Result>>('resume', {
    ...childOptions(id, options),
    args: [changes],
  });
}

/** Starts a new launch with another's first request and these overrides, on the commit that the other started on. */
export async function startRerun(
  id: string,
  overrides: RequestChanges = {},
  options: StartLaunchOptions = {},
): Promise<LaunchHandle> {
  return startLaunch(await runOperation<LaunchInput>('rerunRequest', id, [overrides], options), options);
}

/**
 * Resolves with a child's result, also if it has failed or was stopped: check `state`. It rejects if the caller's own scope
 * is cancelled.
 */
export async function resultOf(handle: LaunchHandle, options: StartLaunchOptions = {}): Promise<Result> {
  try {
    return await handle.result();
  } catch (error) {
    if (!(error instanceof ChildWorkflowFailure) || CancellationScope.current().consideredCancelled) throw error;
    // A workflow that was cancelled or terminated has its result only in its history.
    return failedLaunch(error) ?? wait(handle.workflowId, { runId: handle.firstExecutionRunId }, options);
  }
}

/**
 * Starts a launch, or waits for the running launch with the same id and request, and resolves as {@link resultOf} does. A
 * launch that it only waits for is not its child, and is not cancelled with it.
 */
export async function runLaunch(request: LaunchInput, options: StartLaunchOptions = {}): Promise<Result> {
  const handle = await startLaunch(request, options).catch((error: unknown) => {
    if (!isAlreadyRunning(error)) throw error;
  });
  if (handle) return resultOf(handle, options);
  const { id = '' } = request;
  return wait(id, { request }, options).catch((error: unknown) => {
    const failure = failureOf(error);
    if (!isRejectedBeforeRun(failure?.code)) throw error;
    return { ...emptyResult(id), state: 'failed', failure };
  });
}

/** Resolves with the result of any launch, once it has ended. */
export function waitForLaunch(
  id: string,
  { orQuestion = false, ...options }: WaitForLaunchOptions = {},
): Promise<Result> {
  return wait(id, { until: orQuestion ? 'question' : 'end' }, options);
}

/** Resolves with the current result of any launch. */
export function launchStatus(id: string, options: StartLaunchOptions = {}): Promise<Result> {
  return wait(id, { until: 'now' }, options);
}

/**
 * Extracts the result of a failed launch or resume from the error that its `result()` rejected with. Returns undefined for
 * any other error.
 */
export function failedLaunch(error: unknown): Result | undefined {
  const isRun = error instanceof ChildWorkflowFailure && ['launch', 'resume'].includes(error.workflowType);
  return isRun ? (failureDetail(error) as Result | undefined) : undefined;
}

function wait(id: string, call: WaitCall, options: StartLaunchOptions): Promise<Result> {
  return runOperation('wait', id, [call], options);
}
