import { ChildWorkflowFailure, executeChild, isCancellation, rootCause } from '@temporalio/workflow';
import type { Activities } from '../activities/index.ts';
import type { Applied, Collected, Pushed, Removed, Warmed } from '../contract/operations.ts';
import { dispatch, type Answer } from './dispatch.ts';
import { failureOf, workflowFailure } from './failure.ts';

const ONE_ATTEMPT = { retry: { maximumAttempts: 1 } };

/** Takes the snapshot of the launch `id` into a checkout on its host. */
export async function apply(id: unknown, options?: unknown, hostId?: string): Promise<Applied> {
  const { step } = await onHost(hostId);
  return step('applySnapshot', { id, options }, 'Merge the snapshot, check it, and apply it');
}

/** Pushes the snapshot of the launch `id` to its branch. */
export async function push(id: unknown, options?: unknown, hostId?: string): Promise<Pushed> {
  const { step } = await onHost(hostId);
  return step('pushSnapshot', { id, options }, "Merge the snapshot onto the remote's tip, check it, and push it");
}

/** Removes a launch's workspace, record and log. It runs under the launch's id, which is free once it has completed. */
export async function remove(options?: unknown, hostId?: string): Promise<Removed> {
  const { step } = await onHost(hostId);
  return step('removeLaunch', options, 'Remove the workspace, the record and the log');
}

/** Makes spare workspaces on one host, for launches like `request`. */
export async function warm(request?: unknown, options?: unknown, hostId?: string): Promise<Warmed> {
  const { step } = await onHost(hostId);
  return step('fillSpares', { request, options }, 'Clone the base, and run the warm script');
}

/** Removes the old launches of one host that hold no work of their own. */
export async function gc(unchecked?: unknown, hostId?: string): Promise<Collected> {
  const { step, destination } = await onHost(hostId);
  const { options, plan } = await step('planGc', unchecked, 'Find the launches that can go');
  const collected = { ...plan, removed: plan.dryRun ? plan.removed : [] };
  for (const id of plan.dryRun ? [] : plan.removed) {
    try {
      await executeChild(remove, { workflowId: id, args: [{}, destination.hostId] });
      collected.removed.push(id);
    } catch (error) {
      if (isCancellation(error)) throw error;
      collected.kept.push({
        id,
        reason: error instanceof ChildWorkflowFailure ? (rootCause(error) ?? '') : 'It is running.',
      });
    }
  }
  if (!options.snapshots) return collected;
  const { refs, hasMore } = await step('dropSnapshots', { options, going: collected.removed }, 'Drop old snapshots');
  return { ...collected, snapshots: refs, hasMore: collected.hasMore || hasMore };
}

/** Steps on the host `hostId`, or else on whichever answers. A failed one fails the workflow, with its code as the type. */
async function onHost(hostId: string | undefined) {
  const orFail = <T>(work: Promise<T>) =>
    work.catch((error: unknown) => {
      if (isCancellation(error)) throw error;
      const failure = failureOf(error, undefined);
      throw workflowFailure(failure, { failure });
    });
  const found = await orFail(dispatch('findHost', undefined, { ...ONE_ATTEMPT, summary: 'Find the host' }));
  const destination = { ...found, hostId: hostId ?? found.hostId };
  const step = <Name extends keyof Activities>(
    name: Name,
    argument: Parameters<Activities[Name]>[0],
    summary: string,
  ): Promise<Answer<Name>> => orFail(dispatch(name, argument, { ...ONE_ATTEMPT, summary }, destination));
  return { step, destination };
}
