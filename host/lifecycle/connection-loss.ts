import type { Run } from '../context/run-context.ts';
import { Cut, MOST_CUTS } from '../machines/remote-machine.ts';

/** Work that survives a crash survives a broken stream the same way: it is done again, and is told so. */
export async function redoIfCut<T>(run: Run, work: (isRedone: boolean) => Promise<T>): Promise<T> {
  const warnings = [...(run.findings.warnings ?? [])];
  for (let cuts = 0; cuts < MOST_CUTS; cuts++) {
    const { link } = run.place;
    const before = link?.lostCalls;
    // The count tells, since the work may have wrapped the error, or have gone on without the answer.
    const [settled] = await Promise.allSettled([work(cuts > 0)]);
    if (link?.lostCalls === before || run.signal.aborted) {
      if (settled.status === 'rejected') throw settled.reason;
      return settled.value;
    }
    run.findings.warnings = [...warnings];
  }
  throw new Cut();
}
