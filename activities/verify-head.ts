import { proveHead } from '../host/git/verify.ts';
import type { Step } from '../host/runs/perform.ts';
import { checkoutOf, markWorkspace } from '../host/runs/run.ts';

/** Proves that HEAD is what was fetched. It repairs nothing. */
export const verifyHead: Step = {
  name: 'verifyHead',
  failsAs: 'HEAD_MISMATCH',
  async work(run) {
    const checkout = checkoutOf(run);
    try {
      await proveHead(run.git.checkout(run.workspace), checkout);
    } catch (error) {
      // A resume proves nothing, so it must not go on in this workspace.
      if (!run.signal.aborted) await markWorkspace(run, { state: 'spoiled', hasScriptCommits: true });
      throw error;
    }
    run.found({ head: checkout.head });
  },
};
