import { CancellationScope, isCancellation, patched } from '@temporalio/workflow';
import type { Activities } from '../activities/index.ts';
import { dispatch, type ActivityResult, type TargetHost } from './dispatch.ts';
import { toStepFailure, workflowFailure } from './failure.ts';
import { whenHostForgotten } from './host.ts';

const ONE_ATTEMPT = { retry: { maximumAttempts: 1 } };

/**
 * Returns a function that runs an operation's activities on the host `hostId`, or without one on whichever host
 * responds. If an activity fails, the workflow fails, with the failure code as the error's type. `launchId` is the
 * launch that the operation works on, if there is one: the activities then run on whichever host owns it now.
 */
export async function stepRunnerFor(hostId: string | undefined, launchId?: unknown, { isRemoval = false } = {}) {
  const launch = launchId === undefined ? undefined : { id: launchId, hostId, isRemoval };
  const { launchHostId, ...available } = await orFailWorkflow(
    dispatch('findHost', launch, { ...ONE_ATTEMPT, summary: 'Find the host' }),
  );
  const targetHost = { ...available, hostId: launchHostId ?? hostId ?? available.hostId };
  const forgotten = whenHostForgotten(() => targetHost.hostId);
  const step = <Name extends keyof Activities>(
    name: Name,
    argument: Parameters<Activities[Name]>[0],
    summary: string,
  ): Promise<ActivityResult<Name>> =>
    orFailWorkflow(
      Promise.race([
        stopOnCancel(() => dispatch(name, argument, { ...ONE_ATTEMPT, summary }, targetHost), targetHost, launchId),
        forgotten.then((failure) => Promise.reject(failure)),
      ]),
    );
  return { step, targetHost };
}

/** If the workflow is cancelled, stops the step's work on its host. Work that has begun to write is awaited instead. */
async function stopOnCancel<T>(runStep: () => Promise<T>, targetHost: TargetHost, id: unknown): Promise<T> {
  try {
    return await runStep();
  } catch (error) {
    if (!isCancellation(error) || !patched('stop-operation')) throw error;
    return CancellationScope.nonCancellable(async () => {
      const options = { ...ONE_ATTEMPT, summary: 'Stop the operation, unless it has begun to write' };
      if (await dispatch('stopOperation', { id }, options, targetHost)) throw error;
      return runStep();
    });
  }
}

/** Fails the workflow if the activity fails, with the failure code as the error's type. */
export function orFailWorkflow<T>(work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    if (isCancellation(error)) throw error;
    const failure = toStepFailure(error, undefined);
    throw workflowFailure(failure, { failure });
  });
}
