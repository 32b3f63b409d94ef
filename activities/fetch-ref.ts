import { executorOf } from '../host/workspaces/provider.ts';
import type { Step } from '../host/lifecycle/perform.ts';
import { markWorkspace } from '../host/context/run-context.ts';

/** Asks origin for the selection, and checks it out on its local branch. */
export const fetchRef: Step = {
  name: 'fetchRef',
  failsAs: 'CHECKOUT_FAILED',
  async work(run, attempt) {
    await executorOf(run).checkOut(run, attempt);
    await markWorkspace(run, { state: 'ready' });
  },
};
