import { LaunchFailure } from '../../contract/failure.ts';
import { isPullRequest, type FullRequest } from '../../contract/request.ts';
import { quoted } from '../../contract/text.ts';
import { settleAll } from '../../system/promises.ts';
import { updateWorkspace, type RunContext } from '../context/run-context.ts';
import { selectionOf } from '../context/selection.ts';
import { READ_ONLY_URL } from '../context/untrusted-home.ts';
import type { Repository } from '../git/git.ts';
import { readRefs } from '../git/repository.ts';
import { checkoutOf, hadCheckoutBefore } from '../records/run-state.ts';

type BranchContext = Pick<RunContext, 'state' | 'git' | 'workspace'>;

export interface SwitchOptions {
  /** The commit that the local branch is at, if it exists. See `requireNoBranchConflict`. */
  currentTip?: string;
  /** Overwrite the files that an interrupted checkout has written. Default: false. */
  force?: boolean;
  /** Fail where the commit has a file that is present and ignored, which git would silently replace. Default: false. */
  keepIgnored?: boolean;
}

/** LFS files stay pointers at first, and are fetched in one batch afterwards. */
export const SKIP_LFS = { env: { GIT_LFS_SKIP_SMUDGE: '1' } };

/**
 * Puts the workspace on the selection's local branch, at the recorded commit, and configures where that branch pushes.
 */
export async function switchToBranch(run: BranchContext, options: SwitchOptions = {}): Promise<void> {
  const { currentTip, force = false, keepIgnored = false } = options;
  const repository = run.git.workTree(run.workspace);
  const { branch } = selectionOf(run.state);
  const { head } = checkoutOf(run.state);
  const flags = [...(force ? ['--force'] : []), ...(keepIgnored ? ['--no-overwrite-ignore'] : [])];
  const target = currentTip === head ? ['--no-guess', branch] : ['--no-track', '--force-create', branch, head];
  await settleAll([
    repository.run(['switch', '--quiet', ...flags, ...target], SKIP_LFS),
    configurePush(repository, run.state.request, branch),
  ]);
}

async function configurePush(repository: Repository, request: FullRequest, branch: string): Promise<void> {
  const set = (key: string, value: string) => repository.run(['config', '--replace-all', key, value]);
  if (isPullRequest(request)) await set('remote.origin.pushurl', READ_ONLY_URL);
  else if (request.branch !== undefined) {
    await set(`branch.${branch}.remote`, 'origin');
    await set(`branch.${branch}.merge`, `refs/heads/${branch}`);
  }
}

/**
 * Throws `BRANCH_CONFLICT` if the selection's branch exists at another commit, or if another local branch's name
 * conflicts with it. Changes no branch. Returns the tip of the selection's branch, if that branch exists.
 */
export async function requireNoBranchConflict(run: BranchContext): Promise<string | undefined> {
  const { branch } = selectionOf(run.state);
  const { head } = checkoutOf(run.state);
  const [ref, upstream] = [`refs/heads/${branch}`, `refs/remotes/origin/${branch}`];
  const refs = await readRefs(run.git.workTree(run.workspace), ['refs/heads', upstream]);
  // A launch may be on an older commit, while a new clone has the branch at origin's current tip. That branch holds no
  // work.
  const { record, request } = run.state;
  const mayBeBehind = hadCheckoutBefore(run.state) || (record.start ?? request.commit) !== undefined;
  const isFreshCopy = mayBeBehind && refs.get(ref) === refs.get(upstream);
  for (const [other, commit] of refs) {
    const isInTheWay =
      other === ref ? commit !== head && !isFreshCopy : other.startsWith(`${ref}/`) || ref.startsWith(`${other}/`);
    if (!isInTheWay) continue;
    await updateWorkspace(run, { state: 'contested' });
    const name = other.slice('refs/heads/'.length);
    const message = `The branch ${quoted(branch)} must be at ${head}, but the local branch ${quoted(name)} conflicts with it, at ${commit}.`;
    throw new LaunchFailure('BRANCH_CONFLICT', message, {
      hint: `That branch stays as it is, in ${run.workspace}. Use another name for one of them.`,
    });
  }
  return refs.get(ref);
}
