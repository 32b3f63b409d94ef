import { LaunchFailure } from '../../contract/failure.ts';
import { quoted } from '../../contract/text.ts';
import type { RunContext } from '../context/run-context.ts';
import { checkoutOf } from '../records/run-state.ts';

const SCRIPT_HINT = 'A script has moved HEAD. Scripts may change files, but must not commit, reset or switch branches.';

/** Fails unless the workspace is on the recorded branch, at the recorded commit. It changes nothing. */
export async function requireRecordedHead(run: Pick<RunContext, 'state' | 'git' | 'workspace'>, hint = SCRIPT_HINT) {
  const repository = run.git.workTree(run.workspace);
  const checkout = checkoutOf(run.state);
  const { branch, tip: head = checkout.head } = checkout;
  // %(HEAD) prints a star if HEAD is on this branch, so one git process checks both the branch and the commit.
  const listing =
    branch &&
    (await repository.runIgnoringFailure(['for-each-ref', '--format=%(HEAD)%(objectname)', `refs/heads/${branch}`]));
  if (listing === `*${head}`) return;

  const commit = await repository.runIgnoringFailure(['rev-parse', '--verify', '--quiet', 'HEAD']);
  const ref = await repository.runIgnoringFailure(['symbolic-ref', '--quiet', 'HEAD']);
  if (branch === undefined && ref === undefined && commit === head) return;

  const on = (name: string | undefined) => (name === undefined ? 'on no branch' : `on ${quoted(name)}`);
  const actual = on(ref?.replace(/^refs\/heads\//, ''));
  const message = `The workspace should be at ${head} ${on(branch)}, but is at ${commit ?? 'no commit'} ${actual}.`;
  throw new LaunchFailure('HEAD_MISMATCH', message, { hint });
}
