import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import type { RunContext } from '../context/run-context.ts';
import type { GrantBroker } from '../delivery/host-access.ts';
import { withScratch } from '../delivery/scratch.ts';
import { findStalenessWarnings } from '../delivery/staleness.ts';
import { upstreamOf } from '../delivery/upstream.ts';
import { loadWork } from '../delivery/work.ts';
import { PATCH_ARGS, STAT_ARGS } from '../git/diff.ts';
import { lastRun } from '../records/record.ts';
import { checkoutOf } from '../records/run-state.ts';
import type { WorkRecord } from '../records/work.ts';
import { captureTree } from '../snapshots/capture.ts';
import { guardCapture } from '../snapshots/guard.ts';
import { noSnapshot, requireInStore } from '../snapshots/read-back.ts';
import { captureWork } from '../snapshots/snapshot.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import { withTemporaryStore } from '../snapshots/temporary-store.ts';
import type { OperationDependencies } from './shared/operation.ts';

type DiffDependencies = Pick<OperationDependencies, 'records' | 'openRun' | 'snapshots' | 'broker'>;

interface DiffRequest {
  stat: boolean;
  agentOnly: boolean;
  signal: AbortSignal;
}

interface DiffSource {
  tree: string;
  omitted?: string[];
  work?: WorkRecord;
}

/** Calls `send` with the launch's changes: those of its snapshot, or of the working tree while it runs. */
export async function withDiff(
  dependencies: DiffDependencies,
  id: string,
  request: DiffRequest,
  send: (diff: Readable, warnings: string[]) => Promise<void>,
): Promise<void> {
  const { records, openRun, snapshots, broker } = dependencies;
  const record = await records.require(id);
  const run = openRun(record, lastRun(record).id, { signal: request.signal, defaultErrorCode: 'SNAPSHOT_FAILED' });
  const isLive = record.workspace?.state === 'ready' && (!lastRun(record).end || record.workspace.isUnsaved === true);
  if (isLive) {
    return withTemporaryStore(snapshots, run, async (stores) => {
      const source = await guardCapture<DiffSource>(stores, run, request.agentOnly ? captureWork : captureTree);
      await sendDiff(broker, run, { store: stores.open(run), source }, request, (diff) => send(diff, []));
    });
  }
  const store = snapshots.open(run);
  const { snapshot: source } = record;
  if (!source) throw noSnapshot(record);
  await requireInStore(store, record, source);
  const warnings = await findStalenessWarnings(snapshots, run);
  await sendDiff(broker, run, { store, source }, request, (diff) => send(diff, warnings));
}

async function sendDiff(
  broker: GrantBroker,
  run: RunContext,
  { store, source }: { store: SnapshotStore; source: DiffSource },
  { stat, agentOnly }: DiffRequest,
  send: (diff: Readable) => Promise<void>,
): Promise<void> {
  const upstream = agentOnly ? await upstreamOf(broker, run, store, source.work) : [];

  const { head } = checkoutOf(run.state);
  await withScratch(run.onHost, store, { head }, async (scratch) => {
    const { startTree, tree } = agentOnly
      ? await loadWork(scratch, run.state, { ...source, heads: [], upstream }, true)
      : { startTree: head, tree: source.tree };
    // The diff goes through a file, so that a large one is never held in the worker's memory.
    const file = join(scratch.gitDir, 'diff');
    await scratch.repository.run([...(stat ? STAT_ARGS : PATCH_ARGS), `--output=${file}`, startTree, tree]);
    await send(createReadStream(file));
  });
}
