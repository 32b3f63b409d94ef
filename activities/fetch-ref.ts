import { reportRepoConfig } from '../host/checkout/repo-config.ts';
import type { Host } from '../host/host.ts';
import type { Step } from '../host/lifecycle/perform.ts';

/** Fetches what the request selects, and checks it out on its local branch. */
export const fetchRef = ({ providerFor }: Pick<Host, 'providerFor'>): Step => ({
  name: 'fetchRef',
  defaultErrorCode: 'CHECKOUT_FAILED',
  async work(run, attempt) {
    await providerFor(run.state.request).checkOut(run, attempt);
    reportRepoConfig(run);
  },
  // This ends the checkout's right to a credential and to the forge's hosts.
  withSuccess({ workspace }) {
    if (workspace) workspace.state = 'ready';
  },
});
