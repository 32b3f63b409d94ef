import { unlessAborted } from './promises.ts';

/** Runs pieces of work that share a key one after another, within this process. An abort gives up the place in line. */
export type KeyedMutex = <T>(key: string, work: () => Promise<T>, signal?: AbortSignal) => Promise<T>;

export function createKeyedMutex(): KeyedMutex {
  const lastOf = new Map<string, Promise<unknown>>();
  return async (key, work, signal) => {
    const before = lastOf.get(key) ?? Promise.resolve();
    const mine = unlessAborted(before, signal).then(work);
    const done = Promise.allSettled([before, mine]).then(() => {
      if (lastOf.get(key) === done) lastOf.delete(key);
    });
    lastOf.set(key, done);
    return mine;
  };
}
