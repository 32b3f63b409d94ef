import { LaunchFailure } from '../../contract/failure.ts';
import { parseForgeUrl } from '../../contract/forge.ts';
import { branchOfBase } from '../../contract/refs.ts';
import type { RunContext } from '../context/run-context.ts';
import { GitFailure } from '../git/failure.ts';
import type { Git } from '../git/git.ts';
import type { RunState } from '../records/run-state.ts';

/**
 * The base's branch name: the recorded one, the request's, or else origin's default branch. Pass `defaultBranch` if
 * origin's default branch is already known.
 */
export async function findBase(
  { state, origin, onHost }: Pick<RunContext, 'state' | 'origin' | 'onHost'>,
  defaultBranch?: string,
) {
  const { request, record } = state;
  if (record.checkout) return record.checkout.base.branch;
  const requested = request.base ?? request.defaultBranch;
  if (requested !== undefined) return branchOfBase(requested);

  const branch = defaultBranch ?? (await origin.queryDefaultBranch());
  if (branch !== undefined) return branch;
  if (!(await origin.hasBranches())) throw await emptyRepository({ state, onHost });
  const message = `No base was given, and the HEAD of ${request.repo} is not on a branch that exists.`;
  throw new LaunchFailure('BASE_NOT_FOUND', message, {
    hint: 'Name the branch to compare with, as `base` or with --base.',
  });
}

export function recordBase(state: RunState, base: string, refSeenAt?: number): Promise<void> {
  return state.update((_, runRecord) => Object.assign(runRecord, { base, refSeenAt }));
}

/** The failure for an origin in which git has found no branch. */
export async function emptyRepository({ state, onHost }: Pick<RunContext, 'state' | 'onHost'>): Promise<LaunchFailure> {
  const { repo } = state.request;
  if (parseForgeUrl(repo) && (await isWebPage(onHost.git, repo))) {
    return new LaunchFailure('CLONE_FAILED', `${repo} answers with a web page, and not as a git repository.`, {
      hint: 'Check the address. A proxy or a single sign-on page may be answering in place of the forge.',
    });
  }
  return new LaunchFailure('EMPTY_REPOSITORY', `${repo} is empty: it has no branch with a commit.`, {
    hint: 'Push a first commit to it.',
  });
}

/** Git takes any page with status 200 for the ref list of an empty repository. Only its trace shows the difference. */
async function isWebPage(git: Git, url: string): Promise<boolean> {
  const env = { GIT_TRACE_CURL: '1', GIT_TRACE_CURL_NO_DATA: '1' };
  const lastTypeIsHtml = /Recv header: content-type: *text\/html(?![^]*Recv header: content-type:)/i;
  try {
    await git.standalone.runRemote(url, ['ls-remote', '--', url], { env, failsOn: lastTypeIsHtml });
    return false;
  } catch (error) {
    // The failure holds that trace, with the request's headers, so it goes no further.
    if (error instanceof GitFailure) return true;
    throw error;
  }
}
