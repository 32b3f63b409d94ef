import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { PATCH, STAT } from '../git/working-tree.ts';
import type { Host } from '../host.ts';
import { lastRun } from '../records/record.ts';
import { checkoutOf, openRun } from '../context/run-context.ts';
import { captureTree } from '../snapshots/capture.ts';
import { inStore } from '../snapshots/store.ts';
import { noSnapshot } from './claim.ts';

/** Gives `send` the launch's changes against `head`: its snapshot's, or the live tree's while it runs. */
export async function withDiff(
  host: Host,
  id: string,
  { stat, signal }: { stat: boolean; signal: AbortSignal },
  send: (diff: Readable) => Promise<void>,
): Promise<void> {
  const record = await host.records.require(id);
  const run = openRun(host, record, lastRun(record).id, { signal, failsAs: 'SNAPSHOT_FAILED' });
  const { workspace, snapshot } = record;
  const isLive = workspace?.state === 'ready' && (!run.own.end || workspace.isUnsaved === true);
  const tree = isLive ? (await captureTree(run)).tree : snapshot?.tree;
  if (tree === undefined) throw noSnapshot(record);

  // Through a file, so that a large diff never sits in the worker's memory.
  const folder = await host.machine.makeTemporaryFolder();
  try {
    const file = join(folder, 'diff');
    await inStore(run.onHost).run([...(stat ? STAT : PATCH), `--output=${file}`, checkoutOf(run).head, tree]);
    await send(createReadStream(file));
  } finally {
    await host.machine.remove(folder);
  }
}
