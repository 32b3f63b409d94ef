import { createReadStream, watch } from 'node:fs';
import { stat } from 'node:fs/promises';
import { ifPresent } from '../../system/files.ts';
import type { Host } from '../host.ts';

export interface LogRange {
  offset: number;
  /** The run whose end is the end. Default: the last. */
  run: number | undefined;
  follow: boolean;
  signal: AbortSignal;
}

/** Covers file systems that tell of no changes, such as those of some container volumes. */
const LOOK_AGAIN_MS = 500;

export async function logSize({ home }: Pick<Host, 'home'>, id: string): Promise<number> {
  return (await ifPresent(stat(home.log(id))))?.size ?? 0;
}

/** The bytes of a launch's log. With `follow`, also those to come, until the run has ended. */
export async function* readLog(
  host: Host,
  id: string,
  { offset, run, follow, signal }: LogRange,
): AsyncGenerator<Buffer> {
  let wake = (): void => undefined;
  const onChange = () => {
    wake();
  };
  const watcher = follow ? watch(host.home.launch(id), { signal }, onChange).on('error', onChange) : undefined;
  const timer = setInterval(onChange, LOOK_AGAIN_MS);
  try {
    for (let start = offset; !signal.aborted;) {
      const changed = new Promise<void>((resolve) => (wake = resolve));
      // The record is read first: once it says that the run has ended, the log is whole.
      const runs = (await host.records.read(id))?.runs ?? [];
      const number = run ?? runs.length;
      const end = runs[number]?.logOffset ?? (await logSize(host, id));
      if (end > start) yield* createReadStream(host.home.log(id), { start, end: end - 1 });
      start = Math.max(start, end);
      if (!follow || !runs[number - 1] || runs[number - 1]?.end) return;
      await changed;
    }
  } finally {
    watcher?.close();
    clearInterval(timer);
  }
}
