import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { watchFolder } from '../../system/changes.ts';
import { ifPresent } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import type { RecordStore } from './store.ts';

export interface LogRange {
  offset: number;
  /** The number of the run at whose end to stop, from 1. Default: the last run. */
  run: number | undefined;
  follow: boolean;
  signal: AbortSignal;
}

export async function logSize(home: Home, id: string): Promise<number> {
  return (await ifPresent(stat(home.log(id))))?.size ?? 0;
}

/** Yields the bytes of a launch's log. With `follow`, it keeps yielding new bytes until the run has ended. */
export async function* readLog(
  { home, records }: { home: Home; records: Pick<RecordStore, 'read'> },
  id: string,
  { offset, run, follow, signal }: LogRange,
): AsyncGenerator<Buffer> {
  let start = offset;
  for await (const _ of follow ? watchFolder(home.launch(id), signal) : [undefined]) {
    // The record is read before the log: once the record says that the run has ended, the log is complete.
    const runs = (await records.read(id))?.runs ?? [];
    const number = run ?? runs.length;
    const end = runs[number]?.logOffset ?? (await logSize(home, id));
    if (end > start) yield* createReadStream(home.log(id), { start, end: end - 1 });
    start = Math.max(start, end);
    if (!runs[number - 1] || runs[number - 1]?.end) return;
  }
}
