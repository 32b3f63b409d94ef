import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { changesIn } from '../../system/changes.ts';
import { ifPresent } from '../../system/files.ts';
import type { Host } from '../host.ts';

export interface LogRange {
  offset: number;
  /** The run whose end is the end. Default: the last. */
  run: number | undefined;
  follow: boolean;
  signal: AbortSignal;
}

export async function logSize({ home }: Pick<Host, 'home'>, id: string): Promise<number> {
  return (await ifPresent(stat(home.log(id))))?.size ?? 0;
}

/** The bytes of a launch's log. With `follow`, also those to come, until the run has ended. */
export async function* readLog(
  host: Host,
  id: string,
  { offset, run, follow, signal }: LogRange,
): AsyncGenerator<Buffer> {
  let start = offset;
  for await (const _ of follow ? changesIn(host.home.launch(id), signal) : [undefined]) {
    // The record is read first: once it says that the run has ended, the log is whole.
    const runs = (await host.records.read(id))?.runs ?? [];
    const number = run ?? runs.length;
    const end = runs[number]?.logOffset ?? (await logSize(host, id));
    if (end > start) yield* createReadStream(host.home.log(id), { start, end: end - 1 });
    start = Math.max(start, end);
    if (!runs[number - 1] || runs[number - 1]?.end) return;
  }
}
