import { commandLine } from '../../contract/command-line.ts';
import { LaunchFailure, messageOf, toFailure } from '../../contract/failure.ts';
import type { GcOptions, Removed, RemoveOptions } from '../../contract/operations.ts';
import { releaseReserve } from '../../system/disk-reserve.ts';
import { sharedHistoryOf } from '../../system/home.ts';
import { launchName } from '../../system/launch-name.ts';
import { waitFor, waitingFor } from '../../system/waits.ts';
import type { RunContext } from '../context/run-context.ts';
import { deleteLaunchFolder } from '../lifecycle/delete-launch.ts';
import { findOwnLaunch, type TakeOverDependencies } from '../ownership/take-over.ts';
import { lastRun, spareIdOf, type LaunchRecord } from '../records/record.ts';
import { isInStore } from '../snapshots/read-back.ts';
import { previewTree } from '../snapshots/temporary-store.ts';
import type { SparePool } from '../spares/pool.ts';
import { launchKeyOf } from '../storage/layout.ts';
import { keepUsage } from '../usage/ledger.ts';
import { removeWorkspace } from '../workspaces/release.ts';
import { unsavedWork } from '../worktrees/remove.ts';
import { findReasonToKeep, type KeepDependencies } from './reason-to-keep.ts';
import { findRemovalBlocker } from './removal-blocker.ts';
import { openEndedRun, runExclusively, type LockDependencies, type Operation } from './shared/launch-lock.ts';

export type RemoveDependencies = LockDependencies &
  KeepDependencies &
  TakeOverDependencies & { sparePool: Pick<SparePool, 'discard'> };

/**
 * Removes a launch's workspace, record and log, and keeps its snapshots. The `remove` workflow runs under the launch's
 * id, so no run of the launch is open in Temporal. With `gc`, it removes only what a `gc` with those options would.
 */
export function removeLaunch(
  dependencies: RemoveDependencies,
  operation: Operation,
  { force = false, gc }: RemoveOptions & { gc?: GcOptions },
): Promise<Removed> {
  const { home, machine, records, storage, sparePool } = dependencies;
  const { id, operationId } = operation;
  return runExclusively(dependencies, operation, async (signal) => {
    await releaseReserve(home, 'removal');
    // The launch may have been resumed since that `gc` listed it.
    const reason = gc && (await findReasonToKeep(dependencies, id, gc, { signal, workflowRunId: operationId }));
    if (reason) throw new LaunchFailure('UNSAVED_WORK', reason);
    const removed: Removed = { id, removed: true, branchKept: false, warnings: [] };
    const record = await records.read(id).catch(async (error: unknown) => {
      if (!force) throw error;
      for (const folder of [home.workspace(id), sharedHistoryOf(home, launchName(id))]) await machine.remove(folder);
      removed.warnings.push(
        'Its record could not be read. A worktree of it is still there, and `slipway gc` removes a remote workspace.',
      );
    });
    try {
      if (record)
        await removeWorkspaceOf(
          dependencies,
          record,
          { operationId, force, wasCheckedByGc: gc !== undefined, signal },
          removed,
        );
    } catch (error) {
      signal.throwIfAborted();
      if (force && record?.remote) {
        removed.warnings.push(
          `What it has on ${record.remote.name} stays, until a \`slipway gc\` can remove it: ${messageOf(error)}`,
        );
      } else if (force && record && toFailure(error).code === 'DISK_FULL') {
        // A removal is recorded before it is done, which a full disk prevents. Deleting the files needs no space.
        const options = { signal, workflowRunId: operationId, defaultErrorCode: 'CLEANUP_FAILED' } as const;
        await destroyUnrecorded(dependencies, dependencies.openRun(record, lastRun(record).id, options), removed);
      } else throw error;
    }
    removed.removed = (await machine.kindOf(home.launch(id))) !== undefined;
    // The record is read again, because its last run may have been closed since.
    const latest = record && (await records.read(id).catch(() => record));
    if (latest)
      await keepUsage(home, latest).catch((error: unknown) => {
        removed.warnings.push(`\`slipway usage\` no longer counts it: ${messageOf(error)}`);
      });
    const deleteFolder = () => deleteLaunchFolder(dependencies, id);
    const key = record
      ? launchKeyOf(record)
      : storage && (await findOwnLaunch(dependencies, storage, id).catch(() => undefined));
    await (storage && key ? storage.remove(key, deleteFolder) : deleteFolder());
    removed.removed ||= key !== undefined;
    const spareId = record && spareIdOf(record);
    if (spareId !== undefined) await sparePool.discard(spareId);
    return removed;
  });
}

async function destroyUnrecorded(
  { providerFor }: RemoveDependencies,
  run: RunContext,
  removed: Removed,
): Promise<void> {
  const { record, request } = run.state;
  if (!record.workspace || record.workspace.state === 'removed') return;
  removed.branchKept = await providerFor(request).destroy(run, true);
  await run.sharedHistory.remove();
  if (request.cleanup !== undefined)
    removed.warnings.push('The disk was full, so its cleanup script may not have run.');
}

/** Fills in `removed` as it goes, so that the caller has the snapshot's details even if the removal then fails. */
async function removeWorkspaceOf(
  dependencies: RemoveDependencies,
  record: LaunchRecord,
  {
    operationId,
    force,
    wasCheckedByGc,
    signal,
  }: { operationId: string; force: boolean; wasCheckedByGc: boolean; signal: AbortSignal },
  removed: Removed,
): Promise<void> {
  const { records, openRun, closer, snapshots } = dependencies;
  const closing = waitingFor('the last run to be closed', {
    signal,
    onWait: dependencies.waits.reporterFor(operationId),
  });
  await waitFor(closer.closeAbandoned(record.id, lastRun(record)), closing);
  const run = openEndedRun(openRun, await records.require(record.id), {
    signal,
    workflowRunId: operationId,
    defaultErrorCode: 'CLEANUP_FAILED',
  });
  const blocker = force || wasCheckedByGc ? undefined : await findRemovalBlocker(dependencies, run);
  if (blocker !== undefined) throw unsavedWork(run.workspace, blocker, await unsavedWorkHint(snapshots, run));

  const { snapshot, checkout } = run.state.record;
  removed.branch = checkout?.branch;
  const isLost = snapshot !== undefined && !(await isInStore(snapshots.open(run), snapshot.commit));
  if (isLost) run.report.warn(`Its snapshot was missing from ${snapshot.repo}, or damaged there.`);
  else removed.snapshot = snapshot && { commit: snapshot.commit, ref: snapshot.ref, repo: snapshot.repo };
  removed.branchKept = await removeWorkspace(dependencies, run, { supervisorId: operationId, force });
  removed.warnings = run.report.values.warnings ?? [];
}

async function unsavedWorkHint(snapshots: RemoveDependencies['snapshots'], run: RunContext): Promise<string> {
  const { id, record } = run.state;
  const discard = `\`${commandLine('rm', id, '--force')}\` discards the workspace`;
  if (!record.snapshot) return `Take what you need from it. ${discard}.`;
  if (!(await isInStore(snapshots.open(run), record.snapshot.commit)))
    return `The store has lost its snapshot. \`${commandLine('snapshot', id)}\` takes it again. ${discard}, which is the only copy of the work.`;
  const live = await previewTree(snapshots, run).catch(() => undefined);
  if (live?.tree !== record.snapshot.tree) {
    return `It has changed since its snapshot. \`${commandLine('snapshot', id)}\` takes a new one, for \`${commandLine('apply', id)}\`. ${discard}, with those changes.`;
  }
  return `\`${commandLine('diff', id)}\` shows the snapshot, and \`${commandLine('apply', id)}\` takes it. ${discard}, and keeps the snapshot.`;
}
