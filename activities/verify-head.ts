import { proveHead } from '../host/git/verify.ts';
import type { Step } from '../host/runs/perform.ts';
import { checkoutOf } from '../host/runs/run.ts';

/** Proves that HEAD is what was fetched. It repairs nothing. */
export const verifyHead: Step = {
  name: 'verifyHead',
  failsAs: 'HEAD_MISMATCH',
  async work(run) {
    await proveHead(run);
    run.found({ head: checkoutOf(run).head });
  },
};
