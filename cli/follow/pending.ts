import { setTimeout as sleep } from 'node:timers/promises';
import type { Launch } from '../../client/index.ts';
import type { Output } from '../io/output.ts';

const UNATTENDED_MS = 5000;

/** Says so when a launch is waiting for a worker, and passes git's progress on, until the returned function is called. */
export function watchPending(launch: Launch, output: Output, everyMs: number, onProgress?: (text?: string) => void) {
  const stop = new AbortController();
  const watch = async () => {
    for (let wasUnattended = false; ;) {
      await sleep(everyMs, undefined, { signal: stop.signal });
      // The wait for the result is the one to tell of an outage.
      const pending = await launch.pending().catch(() => undefined);
      const isUnattended = (pending?.unattendedMs ?? 0) >= UNATTENDED_MS;
      stop.signal.throwIfAborted();
      if (isUnattended && !wasUnattended) {
        output.note(
          `${launch.id} is waiting for a worker, and goes on when one returns: \`slipway up\` or \`slipway worker\`.`,
        );
      }
      wasUnattended = isUnattended;
      onProgress?.(pending?.progress);
    }
  };
  watch().catch(() => undefined);
  return () => {
    stop.abort();
  };
}
