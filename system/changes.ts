import { watch } from 'node:fs';

/** The polling interval, for file systems that send no change events, such as those of some container volumes. */
const POLL_MS = 500;

/** Yields once at the start, and then each time the folder may have changed, until the signal aborts. */
export async function* watchFolder(folder: string, signal?: AbortSignal): AsyncGenerator<void> {
  let wake = (): void => undefined;
  const onChange = () => {
    wake();
  };
  const watcher = watch(folder, onChange).on('error', onChange);
  const timer = setInterval(onChange, POLL_MS);
  try {
    while (!signal?.aborted) {
      const changed = new Promise<void>((resolve) => (wake = resolve));
      yield;
      await changed;
    }
  } finally {
    watcher.close();
    clearInterval(timer);
  }
}
