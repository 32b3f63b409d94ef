import type { Host } from '../host/host.ts';
import type { Step } from '../host/lifecycle/perform.ts';

/** Gives the launch its repository: a copy of the mirror, the result of its prepare script, or the user's checkout. */
export const clone = ({ providerFor }: Pick<Host, 'providerFor'>): Step => ({
  name: 'clone',
  defaultErrorCode: 'CLONE_FAILED',
  work: (run, attempt) => providerFor(run.state.request).clone(run, attempt),
});
