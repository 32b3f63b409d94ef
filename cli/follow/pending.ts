import { setTimeout as sleep } from 'node:timers/promises';
import type { Launch } from '../../client/index.ts';
import { printable } from '../../contract/text.ts';
import type { Output } from '../io/output.ts';

const NO_WORKER_NOTICE_MS = 5000;

/**
 * Polls a launch until the returned function is called. Prints a note about each thing that the launch waits for, and
 * passes git's progress to `onProgress`.
 */
export function watchPending(launch: Launch, output: Output, intervalMs: number, onProgress?: (text?: string) => void) {
  const stop = new AbortController();
  const announced = new Set<string>();
  const watch = async () => {
    for (let wasWaitingForWorker = false; ;) {
      await sleep(intervalMs, undefined, { signal: stop.signal });
      // Ignore errors: the caller is also waiting for the result, and that call reports an outage.
      const pending = await launch.pending().catch(() => undefined);
      const isWaitingForWorker = (pending?.unattendedMs ?? 0) >= NO_WORKER_NOTICE_MS;
      stop.signal.throwIfAborted();
      if (isWaitingForWorker && !wasWaitingForWorker) {
        output.note(
          `${printable(launch.id)} is waiting for a worker on its host, and continues when that is running. Start it with \`slipway up\` or \`slipway worker\`. \`slipway hosts\` shows which host is down.`,
        );
      }
      wasWaitingForWorker = isWaitingForWorker;
      const { waitingFor } = pending ?? {};
      if (waitingFor !== undefined && !announced.has(waitingFor)) {
        announced.add(waitingFor);
        output.note(`${printable(launch.id)} is waiting for ${printable(waitingFor)}.`);
      }
      onProgress?.(pending?.progress);
    }
  };
  watch().catch(() => undefined);
  return () => {
    stop.abort();
  };
}
