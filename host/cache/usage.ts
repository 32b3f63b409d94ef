import { EventEmitter } from 'node:events';
import { unlessAborted } from '../../system/promises.ts';

export type Cache = ReturnType<typeof createCache>;

interface Entry {
  readers: Set<Promise<unknown>>;
  waiters: Set<{ hear: (progress: string) => void }>;
  progress?: string;
  /** Settles when the files that are being replaced or removed have been. */
  changing?: Promise<unknown>;
  /** Counts how often the entry was removed. What was read of an earlier one says nothing of this one. */
  generation: number;
}

/**
 * Who is reading each folder of the cache. A fetch only adds files, so any number of launches copy beside it. Whatever
 * removes files waits until nobody does.
 */
export function createCache() {
  const entries = new Map<string, Entry>();
  const entryOf = (path: string) => {
    const entry = entries.get(path) ?? { readers: new Set(), waiters: new Set(), generation: 0 };
    entries.set(path, entry);
    return entry;
  };

  async function alone(path: string, change: () => Promise<unknown>): Promise<void> {
    const entry = entryOf(path);
    const changed = Promise.allSettled([entry.changing, ...entry.readers]).then(change);
    const over: Promise<unknown> = Promise.allSettled([changed]).then(
      () => entry.changing === over && delete entry.changing,
    );
    entry.changing = over;
    await changed;
  }

  return {
    /** `used` names a folder that a launch has read. */
    events: new EventEmitter<{ used: [path: string] }>(),
    /** Has a launch that waits for a folder hear of git's progress in filling it, until the returned function is called. */
    waitFor(path: string, hear: (progress: string) => void) {
      const { waiters, progress } = entryOf(path);
      const waiter = { hear };
      waiters.add(waiter);
      if (progress !== undefined) hear(progress);
      return () => waiters.delete(waiter);
    },
    tell(path: string, progress: string | undefined): void {
      entryOf(path).progress = progress;
      if (progress !== undefined) for (const { hear } of entryOf(path).waiters) hear(progress);
    },
    async read<T>(path: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
      const entry = entryOf(path);
      while (entry.changing) await unlessAborted(entry.changing, signal);
      const reading = work();
      entry.readers.add(reading);
      return reading.finally(() => entry.readers.delete(reading));
    },
    alone,
    discard: (path: string, remove: () => Promise<unknown>) =>
      alone(path, () => {
        entryOf(path).generation++;
        return remove();
      }),
    isRead: (path: string) => entryOf(path).readers.size > 0,
    /** Whether a launch reads the folder, or waits for it to be filled. */
    isInUse: (path: string) => entryOf(path).readers.size + entryOf(path).waiters.size > 0,
    generationOf: (path: string) => entryOf(path).generation,
  };
}
