import { unlessAborted } from './promises.ts';

/**
 * Runs functions that share a key one at a time, within this process. If `signal` aborts while a function is still
 * waiting, the function is not run and the call rejects.
 */
export type KeyedMutex = <T>(key: string, work: () => Promise<T>, signal?: AbortSignal) => Promise<T>;

export function createKeyedMutex(): KeyedMutex {
  const queueTails = new Map<string, Promise<unknown>>();
  return async (key, work, signal) => {
    const previous = queueTails.get(key) ?? Promise.resolve();
    const result = unlessAborted(previous, signal).then(work);
    const done = Promise.allSettled([previous, result]).then(() => {
      if (queueTails.get(key) === done) queueTails.delete(key);
    });
    queueTails.set(key, done);
    return result;
  };
}
