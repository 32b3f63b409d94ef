import { LaunchFailure } from '../../../contract/failure.ts';
import type { LaunchRecord, SnapshotRecord } from '../../records/record.ts';
import { requireInStore } from '../../snapshots/read-back.ts';
import type { SnapshotStore } from '../../snapshots/store.ts';

/** The launch's last snapshot. Fails if there is none, or if the workspace has work that a failed snapshot missed. */
export async function requireSnapshot(store: SnapshotStore, record: LaunchRecord): Promise<SnapshotRecord> {
  if (!record.snapshot || record.workspace?.isUnsaved) throw noSnapshot(record);
  await requireInStore(store, record, record.snapshot);
  return record.snapshot;
}

export function noSnapshot({ id, workspace }: LaunchRecord): LaunchFailure {
  return workspace?.isUnsaved
    ? new LaunchFailure('NO_SNAPSHOT', `The last snapshot of ${id} failed, so its work is only in ${workspace.path}.`, {
        hint: `Fix the cause, then run \`slipway snapshot ${id}\` to record it.`,
      })
    : new LaunchFailure('NO_SNAPSHOT', `The launch ${id} has no snapshot: no agent has run in it.`, {
        hint: `\`slipway status ${id}\` says why.`,
      });
}
