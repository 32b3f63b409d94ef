import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import type { OpenRun } from '../context/run-context.ts';
import { PATCH_ARGS, STAT_ARGS } from '../git/working-tree.ts';
import { lastRun } from '../records/record.ts';
import { checkoutOf } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import { captureTree } from '../snapshots/capture.ts';
import type { SnapshotStores } from '../snapshots/store.ts';
import { noSnapshot } from './require-snapshot.ts';

interface DiffDependencies {
  records: Pick<RecordStore, 'require'>;
  openRun: OpenRun;
  snapshots: Pick<SnapshotStores, 'open'>;
}

/** Calls `send` with the launch's changes against `head`: those of its snapshot, or of the working tree while it runs. */
export async function withDiff(
  { records, openRun, snapshots }: DiffDependencies,
  id: string,
  { stat, signal }: { stat: boolean; signal: AbortSignal },
  send: (diff: Readable) => Promise<void>,
): Promise<void> {
  const record = await records.require(id);
  const run = openRun(record, lastRun(record).id, { signal, defaultErrorCode: 'SNAPSHOT_FAILED' });
  const store = snapshots.open(run);
  const { workspace, snapshot } = record;
  const isLive = workspace?.state === 'ready' && (!lastRun(record).end || workspace.isUnsaved === true);
  const tree = isLive ? (await captureTree(run, store)).tree : snapshot?.tree;
  if (tree === undefined) throw noSnapshot(record);

  // The diff goes through a file, so that a large one is never held in the worker's memory.
  const { machine, repository } = store.onHost;
  const folder = await machine.makeTemporaryFolder();
  try {
    const file = join(folder, 'diff');
    await repository.run([...(stat ? STAT_ARGS : PATCH_ARGS), `--output=${file}`, checkoutOf(run.state).head, tree]);
    await send(createReadStream(file));
  } finally {
    await machine.remove(folder);
  }
}
