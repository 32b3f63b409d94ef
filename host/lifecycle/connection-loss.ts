import type { RunContext } from '../context/run-context.ts';
import { ConnectionLostError, MAX_CONNECTION_LOSSES } from '../machines/remote-machine.ts';

/**
 * Runs `work` again from the start, with `wasInterrupted` set, if the connection to a remote machine dropped during a
 * call that is not idempotent. Idempotent calls are retried one by one, and do not restart the work.
 */
export async function redoOnConnectionLoss<T>(
  run: Pick<RunContext, 'report' | 'signal' | 'reopen'>,
  work: (run: RunContext, wasInterrupted: boolean) => Promise<T>,
): Promise<T> {
  const { values } = run.report;
  const warnings = [...(values.warnings ?? [])];
  for (let losses = 0; losses < MAX_CONNECTION_LOSSES; losses++) {
    const current = run.reopen();
    const { link } = current.location;
    const lostBefore = link?.lostCalls;
    // The link's counter decides, not the error: the work may have wrapped the error, or continued without the answer.
    const [settled] = await Promise.allSettled([work(current, losses > 0)]);
    if (link?.lostCalls === lostBefore || run.signal.aborted) {
      if (settled.status === 'rejected') throw settled.reason;
      return settled.value;
    }
    values.warnings = [...warnings];
  }
  throw new ConnectionLostError();
}
