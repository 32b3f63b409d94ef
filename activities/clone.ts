import { executorOf } from '../host/workspaces/provider.ts';
import type { Step } from '../host/lifecycle/perform.ts';

/** Gives the launch its repository: from the mirror, by its prepare script, or the checkout that a worktree is of. */
export const clone: Step = {
  name: 'clone',
  failsAs: 'CLONE_FAILED',
  work: (run, attempt) => executorOf(run).clone(run, attempt),
};
