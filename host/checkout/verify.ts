import { LaunchFailure } from '../../contract/failure.ts';
import { quoted } from '../../contract/text.ts';
import { checkoutOf, type Run } from '../context/run-context.ts';

const SCRIPT_HINT = 'A script has moved HEAD. Scripts may change files, but must not commit, reset or switch branches.';

/** Proves that the workspace is on the branch and at the commit. It only reads. */
export async function proveHead(run: Run, hint = SCRIPT_HINT): Promise<void> {
  const repository = run.git.checkout(run.workspace);
  const checkout = checkoutOf(run);
  const { branch, tip: head = checkout.head } = checkout;
  // The star says that HEAD is on this branch, so one process proves both.
  const proof =
    branch && (await repository.ask(['for-each-ref', '--format=%(HEAD)%(objectname)', `refs/heads/${branch}`]));
  if (proof === `*${head}`) return;

  const commit = await repository.ask(['rev-parse', '--verify', '--quiet', 'HEAD']);
  const ref = await repository.ask(['symbolic-ref', '--quiet', 'HEAD']);
  if (branch === undefined && ref === undefined && commit === head) return;

  const on = (name: string | undefined) => (name === undefined ? 'on no branch' : `on ${quoted(name)}`);
  const where = on(ref?.replace(/^refs\/heads\//, ''));
  const message = `The workspace should be at ${head} ${on(branch)}, but is at ${commit ?? 'no commit'} ${where}.`;
  throw new LaunchFailure('HEAD_MISMATCH', message, { hint });
}
