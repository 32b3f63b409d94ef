import { waitFor, type Wait } from './waits.ts';

/**
 * Runs functions that share a key one at a time, within this process. If the wait's signal aborts while a function is
 * still waiting, the function is not run and the call rejects.
 */
export type KeyedMutex = <T>(key: string, work: () => Promise<T>, wait: Wait) => Promise<T>;

export function createKeyedMutex(): KeyedMutex {
  const queueTails = new Map<string, Promise<unknown>>();
  return async (key, work, wait) => {
    const previous = queueTails.get(key) ?? Promise.resolve();
    const result = waitFor(previous, wait).then(work);
    const done = Promise.allSettled([previous, result]).then(() => {
      if (queueTails.get(key) === done) queueTails.delete(key);
    });
    queueTails.set(key, done);
    return result;
  };
}
