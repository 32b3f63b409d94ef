import { watch } from 'node:fs';

/** Covers file systems that tell of no changes, such as those of some container volumes. */
const LOOK_AGAIN_MS = 500;

/** Yields at once, and then whenever a folder may have changed since the last time, until the signal aborts. */
export async function* changesIn(folder: string, signal?: AbortSignal): AsyncGenerator<void> {
  let wake = (): void => undefined;
  const onChange = () => {
    wake();
  };
  const watcher = watch(folder, onChange).on('error', onChange);
  const timer = setInterval(onChange, LOOK_AGAIN_MS);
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
