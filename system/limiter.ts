import { unlessAborted } from './promises.ts';

/** Runs at most `max` functions at a time, in the order of their calls. The signal ends only the wait for a turn. */
export function createLimiter(max: number) {
  const waiting = new Set<() => void>();
  let running = 0;
  const startNext = () => {
    const [next] = waiting;
    if (running < max) next?.();
  };
  return async <T>(work: () => Promise<T>, signal: AbortSignal): Promise<T> => {
    let start = (): void => undefined;
    const turn = new Promise<void>((resolve) => {
      start = () => {
        waiting.delete(start);
        running++;
        resolve();
      };
    });
    waiting.add(start);
    startNext();
    try {
      await unlessAborted(turn, signal);
      return await work();
    } finally {
      if (!waiting.delete(start)) running--;
      startNext();
    }
  };
}
