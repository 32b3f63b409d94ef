import { proveHead } from '../host/checkout/verify.ts';
import type { Step } from '../host/lifecycle/perform.ts';
import { checkoutOf } from '../host/context/run-context.ts';

/** Proves that HEAD is what was fetched. It repairs nothing. */
export const verifyHead: Step = {
  name: 'verifyHead',
  failsAs: 'HEAD_MISMATCH',
  async work(run) {
    await proveHead(run);
    run.found({ head: checkoutOf(run).head });
  },
};
