import { EventEmitter } from 'node:events';
import { waitFor, waitingFor, type Waiter } from '../../system/waits.ts';

export type CacheUsage = ReturnType<typeof createCacheUsage>;

interface Entry {
  readers: Set<Promise<unknown>>;
  /** The launches that are waiting for a fetch into the folder. */
  waiters: Set<{ onProgress: (progress: string) => void }>;
  progress?: string;
  /** Settles when the current exclusive change has ended. */
  exclusiveChange?: Promise<unknown>;
  /** Goes up each time that the folder is removed. Refs that were read in an earlier generation are no longer valid. */
  generation: number;
}

/**
 * A readers-writer lock for each folder of the cache. A fetch only adds files, so any number of launches can copy from
 * a mirror during one. Repacking and eviction remove files, so they wait until there is no reader.
 */
export function createCacheUsage() {
  const entries = new Map<string, Entry>();
  const entryOf = (path: string) => {
    const entry = entries.get(path) ?? { readers: new Set(), waiters: new Set(), generation: 0 };
    entries.set(path, entry);
    return entry;
  };

  async function exclusively(path: string, change: () => Promise<unknown>, waiter: Waiter): Promise<void> {
    const entry = entryOf(path);
    const idle = Promise.allSettled([entry.exclusiveChange, ...entry.readers]);
    const changed = waitFor(idle, waitingFor('other launches to finish copying from the cache', waiter)).then(change);
    const settled: Promise<unknown> = Promise.allSettled([entry.exclusiveChange, changed]).then(
      () => entry.exclusiveChange === settled && delete entry.exclusiveChange,
    );
    entry.exclusiveChange = settled;
    await changed;
  }

  return {
    /** Emits `used` with the path of a folder on the worker's host that a launch has just read. */
    events: new EventEmitter<{ used: [path: string] }>(),
    /**
     * Registers a launch as waiting for a folder, and passes it git's progress, until the returned function is called.
     */
    addWaiter(path: string, onProgress: (progress: string) => void) {
      const { waiters, progress } = entryOf(path);
      const waiter = { onProgress };
      waiters.add(waiter);
      if (progress !== undefined) onProgress(progress);
      return () => waiters.delete(waiter);
    },
    /** `undefined` means that the fetch has ended. */
    setProgress(path: string, progress: string | undefined): void {
      entryOf(path).progress = progress;
      if (progress !== undefined) for (const { onProgress } of entryOf(path).waiters) onProgress(progress);
    },
    /** Runs `work` while no file of the folder is removed. */
    async read<T>(path: string, work: () => Promise<T>, waiter: Waiter): Promise<T> {
      const entry = entryOf(path);
      while (entry.exclusiveChange)
        await waitFor(entry.exclusiveChange, waitingFor('the clean-up of the cache', waiter));
      const reading = work();
      entry.readers.add(reading);
      return reading.finally(() => entry.readers.delete(reading));
    },
    /** Runs `change` once the folder has no reader, and keeps new readers out until it ends. */
    exclusively,
    /** Like `exclusively`, for a change that removes the whole folder. */
    discard: (path: string, remove: () => Promise<unknown>, waiter: Waiter) =>
      exclusively(
        path,
        () => {
          entryOf(path).generation++;
          return remove();
        },
        waiter,
      ),
    hasReaders: (path: string) => entryOf(path).readers.size > 0,
    /** Whether a launch is reading the folder, or waiting for a fetch into it. */
    isInUse: (path: string) => entryOf(path).readers.size + entryOf(path).waiters.size > 0,
    generationOf: (path: string) => entryOf(path).generation,
  };
}
