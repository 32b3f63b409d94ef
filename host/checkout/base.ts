import { LaunchFailure } from '../../contract/failure.ts';
import { branchOfBase } from '../../contract/refs.ts';
import { spellingHint } from '../../contract/spelling.ts';
import { quoted, shorten } from '../../contract/text.ts';
import { isOriginSent } from '../context/relayed-origin.ts';
import type { Run } from '../context/run-context.ts';
import { askForHeadBranch } from '../cache/default-branch.ts';

/** The base's branch name: the recorded one, the request's, or else whatever the remote's HEAD is called. */
export async function findBase(run: Run, headBranch?: string): Promise<string> {
  const asking = isOriginSent(run) ? run.onHost : run;
  const { request, record, git } = asking;
  if (record.checkout) return record.checkout.base.branch;
  const given = request.base ?? request.defaultBranch;
  if (given !== undefined) return branchOfBase(given);

  const { repo } = request;
  const branch = headBranch ?? (await askForHeadBranch(asking));
  if (branch !== undefined) return branch;
  if ((await git.outside.reach(repo, ['ls-remote', '--heads', '--', repo])) === '') throw emptyRepository(repo);
  throw new LaunchFailure(
    'BASE_NOT_FOUND',
    `No base was given, and the HEAD of ${repo} is not on a branch that exists.`,
    {
      hint: 'Name the branch to compare with, as `base` or with --base.',
    },
  );
}

export function needsRemoteHead({ request, record, own }: Run): boolean {
  return (own.base ?? record.checkout ?? request.base ?? request.defaultBranch) === undefined;
}

export function emptyRepository(repo: string): LaunchFailure {
  return new LaunchFailure('EMPTY_REPOSITORY', `${repo} is empty: it has no branch with a commit.`, {
    hint: 'Push a first commit to it.',
  });
}

export function baseNotFound(repo: string, base: string, branches: string[] = []): LaunchFailure {
  const known = branches.length > 0 ? shorten(spellingHint(base, branches), 300) : '';
  return new LaunchFailure('BASE_NOT_FOUND', `The base ${quoted(base)} is not a branch of ${repo}.`, {
    hint: `The base must be a branch, not a tag or a commit. ${known}`.trim(),
  });
}
