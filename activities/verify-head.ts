import { requireRecordedHead } from '../host/checkout/verify.ts';
import { requireCompanionHeads } from '../host/companions/inspect.ts';
import type { Step } from '../host/lifecycle/perform.ts';
import { checkoutOf } from '../host/records/run-state.ts';

/** Verifies that HEAD is the commit that was fetched, in the companions too. It repairs nothing. */
export const verifyHead: Step = {
  name: 'verifyHead',
  defaultErrorCode: 'HEAD_MISMATCH',
  async work(run) {
    await requireRecordedHead(run);
    await requireCompanionHeads(run);
    run.report.add({ head: checkoutOf(run.state).head });
  },
};
