import { LaunchFailure } from '../../contract/failure.ts';
import { branchOfBase } from '../../contract/refs.ts';
import { spellingHint } from '../../contract/spelling.ts';
import { quoted, shorten } from '../../contract/text.ts';
import type { RunContext } from '../context/run-context.ts';
import type { RunState } from '../records/run-state.ts';

/**
 * The base's branch name: the recorded one, the request's, or else origin's default branch. Pass `defaultBranch` if
 * origin's default branch is already known.
 */
export async function findBase({ state, origin }: Pick<RunContext, 'state' | 'origin'>, defaultBranch?: string) {
  const { request, record } = state;
  if (record.checkout) return record.checkout.base.branch;
  const requested = request.base ?? request.defaultBranch;
  if (requested !== undefined) return branchOfBase(requested);

  const branch = defaultBranch ?? (await origin.queryDefaultBranch());
  if (branch !== undefined) return branch;
  if (!(await origin.hasBranches())) throw emptyRepository(request.repo);
  const message = `No base was given, and the HEAD of ${request.repo} is not on a branch that exists.`;
  throw new LaunchFailure('BASE_NOT_FOUND', message, {
    hint: 'Name the branch to compare with, as `base` or with --base.',
  });
}

export function recordBase(state: RunState, branch: string): Promise<void> {
  return state.update((_, runRecord) => (runRecord.base = branch));
}

export function emptyRepository(repo: string): LaunchFailure {
  return new LaunchFailure('EMPTY_REPOSITORY', `${repo} is empty: it has no branch with a commit.`, {
    hint: 'Push a first commit to it.',
  });
}

export function baseNotFound(repo: string, base: string, branches: string[] = []): LaunchFailure {
  const spelling = branches.length > 0 ? shorten(spellingHint(base, branches), 300) : '';
  return new LaunchFailure('BASE_NOT_FOUND', `The base ${quoted(base)} is not a branch of ${repo}.`, {
    hint: `The base must be a branch, not a tag or a commit. ${spelling}`.trim(),
  });
}
