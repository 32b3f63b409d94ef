import { requireRecordedHead } from '../host/checkout/verify.ts';
import type { Step } from '../host/lifecycle/perform.ts';
import { checkoutOf } from '../host/records/run-state.ts';

/** Verifies that HEAD is the commit that was fetched. It repairs nothing. */
export const verifyHead: Step = {
  name: 'verifyHead',
  defaultErrorCode: 'HEAD_MISMATCH',
  async work(run) {
    await requireRecordedHead(run);
    run.report.add({ head: checkoutOf(run.state).head });
  },
};
