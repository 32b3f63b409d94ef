import { messageOf } from '../../contract/failure.ts';
import type { Removed } from '../../contract/operations.ts';
import type { Home } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import type { OpenRun } from '../context/run-context.ts';
import type { RunCloser } from '../lifecycle/close.ts';
import type { Links } from '../machines/links.ts';
import type { Processes } from '../processes/processes.ts';
import { lastRun, type LaunchRecord } from '../records/record.ts';
import type { RecordStore } from '../records/store.ts';
import type { Jobs } from '../runtime/jobs.ts';
import { captureTree, type CaptureContext } from '../snapshots/capture.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import type { SparePool } from '../spares/pool.ts';
import { removeWorkspace } from '../workspaces/release.ts';
import { unsavedWork } from '../worktrees/remove.ts';
import { findRemovalBlocker, type BlockerDependencies } from './removal-blocker.ts';
import { openEndedRun, runExclusively, type LockDependencies, type Operation } from './shared/launch-lock.ts';

export interface RemoveDependencies extends LockDependencies, BlockerDependencies {
  home: Home;
  /** The worker's host. */
  machine: Machine;
  records: Pick<RecordStore, 'read' | 'require'>;
  jobs: Pick<Jobs, 'join' | 'abort'>;
  links: Pick<Links, 'close'>;
  processes: Pick<Processes, 'stopFollowing'>;
  openRun: OpenRun;
  closer: Pick<RunCloser, 'closeAbandoned'>;
  sparePool: Pick<SparePool, 'discard'>;
}

/**
 * Removes a launch's workspace, record and log, and keeps its snapshots. The `remove` workflow runs under the launch's
 * id, so no run of the launch is open in Temporal.
 */
export function removeLaunch(dependencies: RemoveDependencies, operation: Operation, force: boolean): Promise<Removed> {
  const { home, machine, records, links, processes, sparePool } = dependencies;
  const { id, operationId } = operation;
  return runExclusively(dependencies, operation, async (signal) => {
    const removed: Removed = { id, removed: true, branchKept: false, warnings: [] };
    const record = await records.read(id).catch(async (error: unknown) => {
      if (!force) throw error;
      await machine.remove(home.workspace(id));
      removed.warnings.push(
        'Its record could not be read. A worktree of it is still there, and `slipway gc` removes a remote workspace.',
      );
    });
    try {
      if (record) await removeWorkspaceOf(dependencies, record, { operationId, force, signal }, removed);
    } catch (error) {
      signal.throwIfAborted();
      if (!force || !record?.remote) throw error;
      removed.warnings.push(
        `What it has on ${record.remote.name} stays, until a \`slipway gc\` can remove it: ${messageOf(error)}`,
      );
    }
    links.close(id);
    await processes.stopFollowing(id);
    removed.removed = (await machine.kindOf(home.launch(id))) !== undefined;
    // The record is removed first, so that a crash here cannot leave a launch with half of its files.
    await machine.remove(home.record(id));
    await machine.remove(home.launch(id));
    if (record?.workspace?.spare) await sparePool.discard(record.workspace.spare);
    return removed;
  });
}

/** Fills in `removed` as it goes, so that the caller has the snapshot's details even if the removal then fails. */
async function removeWorkspaceOf(
  dependencies: RemoveDependencies,
  record: LaunchRecord,
  { operationId, force, signal }: { operationId: string; force: boolean; signal: AbortSignal },
  removed: Removed,
): Promise<void> {
  const { records, openRun, closer, snapshots } = dependencies;
  await closer.closeAbandoned(record.id, lastRun(record));
  const run = openEndedRun(openRun, await records.require(record.id), { signal, defaultErrorCode: 'CLEANUP_FAILED' });
  const blocker = force ? undefined : await findRemovalBlocker(dependencies, run);
  if (blocker !== undefined) throw unsavedWork(run.workspace, blocker, await unsavedWorkHint(run, snapshots.open(run)));

  const { snapshot, checkout } = run.state.record;
  removed.branch = checkout?.branch;
  removed.snapshot = snapshot && { commit: snapshot.commit, ref: snapshot.ref, repo: snapshot.repo };
  removed.branchKept = await removeWorkspace(dependencies, run, { supervisorId: operationId, force });
  removed.warnings = run.report.values.warnings ?? [];
}

async function unsavedWorkHint(run: CaptureContext, store: SnapshotStore): Promise<string> {
  const { id, record } = run.state;
  const discard = `\`slipway rm ${id} --force\` discards the workspace`;
  if (!record.snapshot) return `Take what you need from it. ${discard}.`;
  const live = await captureTree(run, store).catch(() => undefined);
  if (live?.tree !== record.snapshot.tree) {
    return `It has changed since its snapshot. \`slipway snapshot ${id}\` takes a new one, for \`slipway apply ${id}\`. ${discard}, with those changes.`;
  }
  return `\`slipway diff ${id}\` shows the snapshot, and \`slipway apply ${id}\` takes it. ${discard}, and keeps the snapshot.`;
}
