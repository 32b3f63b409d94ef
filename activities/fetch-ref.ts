import { reportRepoConfig } from '../host/checkout/repo-config.ts';
import { updateWorkspace } from '../host/context/run-context.ts';
import type { Host } from '../host/host.ts';
import type { Step } from '../host/lifecycle/perform.ts';

/** Fetches what the request selects, and checks it out on its local branch. */
export const fetchRef = ({ providerFor }: Pick<Host, 'providerFor'>): Step => ({
  name: 'fetchRef',
  defaultErrorCode: 'CHECKOUT_FAILED',
  async work(run, attempt) {
    await providerFor(run.state.request).checkOut(run, attempt);
    await updateWorkspace(run, { state: 'ready' });
    reportRepoConfig(run);
  },
});
