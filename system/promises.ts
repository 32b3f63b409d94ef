/** Waits for `work`, but rejects with the signal's reason as soon as the signal aborts. Does not cancel the work. */
export async function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  let onAbort = (): void => undefined;
  const aborted = new Promise<never>((_, reject) => {
    onAbort = () => {
      reject(signal?.reason as Error);
    };
  });
  if (signal?.aborted) onAbort();
  signal?.addEventListener('abort', onAbort);
  try {
    return await Promise.race([aborted, work]);
  } finally {
    signal?.removeEventListener('abort', onAbort);
  }
}

/**
 * Like `Promise.all`, but waits until every promise has settled before it throws the first error in the list, so that
 * no work is left running.
 */
export async function settleAll<T extends readonly unknown[] | []>(
  promises: T,
): Promise<{ -readonly [K in keyof T]: Awaited<T[K]> }> {
  for (const settled of await Promise.allSettled(promises)) if (settled.status === 'rejected') throw settled.reason;
  return Promise.all(promises);
}

/** The longest delay of a timer. A longer one would fire at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/**
 * Calls `work` with a signal that aborts when `signal` does, or with `reason` after `ms`. In Node 20, a timeout signal
 * that only `AbortSignal.any` refers to can be garbage-collected, and then never fires.
 */
export async function withDeadline<T>(
  signal: AbortSignal,
  { ms, reason }: { ms: number; reason: Error },
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const deadline = new AbortController();
  const timer = setTimeout(
    () => {
      deadline.abort(reason);
    },
    Math.min(ms, MAX_TIMER_MS),
  );
  try {
    return await work(AbortSignal.any([signal, deadline.signal]));
  } finally {
    clearTimeout(timer);
  }
}
