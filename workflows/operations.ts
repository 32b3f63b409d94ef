import {
  CancellationScope,
  ChildWorkflowFailure,
  executeChild,
  isCancellation,
  patched,
  rootCause,
  workflowInfo,
} from '@temporalio/workflow';
import type { HostReport } from '../contract/host-status.ts';
import type {
  Applied,
  Collected,
  PublishOutcome,
  Pushed,
  Removed,
  SnapshotTaken,
  Warmed,
} from '../contract/operations.ts';
import type { DiskUsage, Usage } from '../contract/usage.ts';
import { stepRunnerFor } from './step-runner.ts';

/** Applies the snapshot of the launch `id` to a checkout on the launch's host. */
export async function apply(id: unknown, options?: unknown, hostId?: string): Promise<Applied> {
  const { step } = await stepRunnerFor(hostId, id);
  return step('applySnapshot', { id, options }, 'Merge the snapshot, check it, and apply it');
}

/** Pushes the snapshot of the launch `id` to its branch. */
export async function push(id: unknown, options?: unknown, hostId?: string): Promise<Pushed> {
  const { step } = await stepRunnerFor(hostId, id);
  return step('pushSnapshot', { id, options }, "Merge the snapshot onto the remote's tip, check it, and push it");
}

/** Publishes what the last run of the launch `id` was to publish, and has not yet. */
export async function publish(id: unknown, options?: unknown, hostId?: string): Promise<PublishOutcome> {
  const { step } = await stepRunnerFor(hostId, id);
  return step('publishAgain', { id, options }, 'Publish what is not published yet');
}

/** Takes a new snapshot of the workspace of the finished launch `id`. */
export async function snapshot(id: unknown, hostId?: string): Promise<SnapshotTaken> {
  const { step } = await stepRunnerFor(hostId, id);
  return step('takeSnapshot', { id }, "Record the workspace's files");
}

/** Removes a launch's workspace, record and log. Its workflow id is the launch id, which can be reused afterwards. */
export async function remove(options?: unknown, hostId?: string): Promise<Removed> {
  const { step } = await stepRunnerFor(hostId, workflowInfo().workflowId, { isRemoval: true });
  return step('removeLaunch', options, 'Remove the workspace, the record and the log');
}

/** Returns the id of the host that has the launch `id`. If its own is gone, another takes it over first. */
export async function locate(id: unknown, hostId?: string): Promise<string> {
  const { step, targetHost } = await stepRunnerFor(hostId, id);
  await step('fetchLaunch', { id }, 'Copy the launch from the storage, unless the host has it');
  return targetHost.hostId;
}

/** Stops one host from taking new launches, or with `false` lets it take them again. With null, it only reports. */
export async function drain(isDraining: unknown, hostId: string): Promise<HostReport> {
  const { step } = await stepRunnerFor(hostId);
  return step('setDraining', { isDraining }, 'Tell the host');
}

/** Ends the snapshot or the cleanup script that the stopped launch `id` is waiting for. Its workspace then stays. */
export async function interrupt(id: unknown, hostId?: string): Promise<void> {
  const { step } = await stepRunnerFor(hostId);
  await step('interruptClosing', { id }, 'End the snapshot or the cleanup script');
}

/** Creates spare workspaces on one host, for launches like `request`. */
export async function warm(request?: unknown, options?: unknown, hostId?: string): Promise<Warmed> {
  const { step } = await stepRunnerFor(hostId);
  return step('fillSpares', { request, options }, 'Clone the base, and run the warm script');
}

/** Removes one host's old launches, except those that hold work which exists nowhere else. */
export async function gc(uncheckedOptions?: unknown, hostId?: string): Promise<Collected> {
  const { step, targetHost } = await stepRunnerFor(hostId);
  const { options, plan, removeOptions = {} } = await step('planGc', uncheckedOptions, 'Find the launches to remove');
  const collected = { ...plan, removed: plan.dryRun ? plan.removed : [] };
  for (const id of plan.dryRun ? [] : plan.removed) {
    try {
      await executeChild(remove, { workflowId: id, args: [removeOptions, targetHost.hostId] });
      collected.removed.push(id);
    } catch (error) {
      // A `stop` of one launch cancels only that launch's removal.
      if (isCancellation(error) && (CancellationScope.current().consideredCancelled || !patched('stop-operation')))
        throw error;
      collected.kept.push({
        id,
        reason: error instanceof ChildWorkflowFailure ? (rootCause(error) ?? '') : 'It is running.',
      });
    }
  }
  if (!options.snapshots) return collected;
  const {
    refs,
    hasMore,
    kept = [],
  } = await step('dropSnapshots', { options, going: collected.removed }, 'Drop old snapshots');
  return { ...collected, kept: [...collected.kept, ...kept], snapshots: refs, hasMore: collected.hasMore || hasMore };
}

/** Adds up what one host's runs have used. */
export async function usage(options?: unknown, hostId?: string): Promise<Usage> {
  const { step } = await stepRunnerFor(hostId);
  return step('addUpUsage', options, 'Add up the runs');
}

/** Measures what one host stores. */
export async function du(options?: unknown, hostId?: string): Promise<DiskUsage> {
  const { step } = await stepRunnerFor(hostId);
  return step('measureDisk', options, 'Measure the folders');
}
