// A worktree shares its branches with the user's checkout. One that appears after the launch may be the agent's, made
// in a worktree of its own, so only the branches that were there before can be upstream.
import type { Git } from '../git/git.ts';
import { readRefs } from '../git/repository.ts';
import { hasAgentStarted } from '../records/record.ts';
import { checkoutOf, userCheckoutOf, type RunState } from '../records/run-state.ts';

/** Records the checkout's branches at a worktree launch's first run. */
export async function recordLocalBranches(git: Git, state: RunState): Promise<void> {
  const checkout = userCheckoutOf(state.request);
  if (checkout === undefined || state.record.localBranches || state.record.runs.some(hasAgentStarted)) return;
  const branches = await readRefs(git.workTree(checkout), ['refs/heads']);
  await state.update((record) => (record.localBranches = [...branches.keys()]));
}

/** The current tips of those branches, except the launch's own. A launch of format 1 has no list, so all count. */
export async function readLocalTips(git: Git, state: RunState, checkout: string): Promise<string[]> {
  const branches = await readRefs(git.workTree(checkout), ['refs/heads']);
  branches.delete(`refs/heads/${checkoutOf(state).branch ?? ''}`);
  return (state.record.localBranches ?? [...branches.keys()]).flatMap((ref) => branches.get(ref) ?? []);
}
