import { unlessAborted } from './promises.ts';

/** A caller that may have to wait: how to end its wait, and how to show it. */
export interface Waiter {
  signal?: AbortSignal;
  /** Reports that the caller is waiting for `subject`, until the returned function is called. */
  onWait?: (subject: string) => () => void;
}

/** One wait of a caller. */
export interface Wait extends Waiter {
  /** What is waited for, as a phrase that follows "Waiting for". */
  subject: string;
}

export function waitingFor(subject: string, { signal, onWait }: Waiter = {}): Wait {
  return { subject, signal, onWait };
}

/** Reports the wait until `work` settles. Rejects as soon as the signal aborts, and does not cancel the work. */
export function waitFor<T>(work: Promise<T>, wait: Wait): Promise<T> {
  return reportWait(unlessAborted(work, wait.signal), wait);
}

/** Reports the wait until `work` settles. For work that ends by itself when the signal aborts. */
export async function reportWait<T>(work: Promise<T>, { subject, onWait }: Wait): Promise<T> {
  const endWait = onWait?.(subject);
  try {
    return await work;
  } finally {
    endWait?.();
  }
}

/** Like `reportWait`, for work that is expected to take up to `ms`. */
export async function reportWaitAfter<T>(ms: number, work: Promise<T>, { subject, onWait }: Wait): Promise<T> {
  let endWait: (() => void) | undefined;
  const timer = setTimeout(() => (endWait = onWait?.(subject)), ms);
  try {
    return await work;
  } finally {
    clearTimeout(timer);
    endWait?.();
  }
}
