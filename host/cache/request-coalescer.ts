import type { KeyedMutex } from '../../system/keyed-mutex.ts';
import { waitFor, type Wait } from '../../system/waits.ts';

interface Batch<Request, Answer> {
  requests: Request[];
  answer: Promise<Answer>;
  /** The signal of the caller whose `work` serves the batch. */
  signal: AbortSignal | undefined;
}

export interface CoalescedCall<Request, Answer> {
  /** Batches with the same lock key run one at a time. */
  lockKey: string;
  /** Only calls with the same group key share a batch. */
  groupKey: string;
  request: Request;
  wait: Wait;
  work: (requests: Request[]) => Promise<Answer>;
}

export type RequestCoalescer<Request, Answer> = (call: CoalescedCall<Request, Answer>) => Promise<Answer>;

/**
 * Runs the work once for all the callers that arrived before it started. A later caller waits for the next batch, so no
 * caller gets an answer that is older than its call.
 */
export function createRequestCoalescer<Request, Answer>(withLock: KeyedMutex): RequestCoalescer<Request, Answer> {
  const pending = new Map<string, Batch<Request, Answer>>();

  function openBatch(key: string, { lockKey, wait, work }: CoalescedCall<Request, Answer>): Batch<Request, Answer> {
    const requests: Request[] = [];
    const close = () => pending.get(key) === batch && pending.delete(key);
    const start = () => {
      close();
      return work(requests);
    };
    const batch: Batch<Request, Answer> = {
      requests,
      signal: wait.signal,
      answer: withLock(lockKey, start, wait).finally(close),
    };
    pending.set(key, batch);
    return batch;
  }

  return async (call) => {
    const key = `${call.lockKey}\0${call.groupKey}`;
    const { signal } = call.wait;
    for (;;) {
      const batch = pending.get(key) ?? openBatch(key, call);
      batch.requests.push(call.request);
      try {
        // The caller that owns the work waits for it to settle, even after an abort.
        return await (batch.signal === signal ? batch.answer : waitFor(batch.answer, call.wait));
      } catch (error) {
        // If the batch failed because its owner was aborted, the other callers try again in a new batch.
        if (signal?.aborted || !batch.signal?.aborted) throw error;
      }
    }
  };
}
