import { LaunchFailure } from '../../contract/failure.ts';
import type { Base } from '../../contract/result.ts';
import { launchName } from '../../system/launch-name.ts';
import { baseNotFound, readRefNames } from '../checkout/not-found.ts';
import type { ResolvedRef } from '../checkout/resolve.ts';
import type { RunContext } from '../context/run-context.ts';
import { selectionOf } from '../context/selection.ts';
import { readRef } from '../git/repository.ts';
import { pinnedHeadOf } from '../records/run-state.ts';
import { commitUncommitted } from '../worktrees/add.ts';
import { branch } from '../worktrees/names.ts';
import { headOf, type UserRepository } from '../worktrees/repository.ts';
import { fetchIntoCheckout } from './worktree-fetch.ts';

/**
 * Finds the base and the commit that a worktree starts from. A pull request or branch, and its base, come from origin.
 * With nothing selected, the worktree starts from the user's checkout, and needs no origin.
 */
export async function resolveWorktreeRef(
  { state, origin, report }: Pick<RunContext, 'state' | 'origin' | 'report'>,
  repo: UserRepository,
): Promise<ResolvedRef> {
  const { request, runRecord } = state;
  const baseBranch = runRecord.base ?? '';
  const requestedBase = request.base ?? request.defaultBranch;
  const selection = selectionOf(state);
  const localBase = await findLocalBase(repo, baseBranch);

  const isBaseOnOrigin = /^(?:refs\/remotes\/)?origin\//.test(requestedBase ?? '');
  const hasOrigin = (await repo.repository.tryRun(['config', '--get', 'remote.origin.url'])) !== undefined;
  if (selection.isExplicit && !hasOrigin) {
    const message = `${repo.path} has no remote named origin to fetch ${selection.description} from.`;
    throw new LaunchFailure('REF_NOT_FOUND', message, { hint: 'To start from a local branch, name it with --base.' });
  }
  const mustFetch = hasOrigin && (selection.isExplicit || isBaseOnOrigin || !localBase);
  const fetched = mustFetch
    ? await fetchIntoCheckout({ state, origin, report }, repo, baseBranch, selection)
    : undefined;
  const base = fetched?.base ?? (isBaseOnOrigin ? undefined : localBase);
  if (!base) throw baseNotFound(request.repo, requestedBase ?? baseBranch, await readRefNames(repo.repository));

  const resolved = { base, branch: request.detach ? undefined : branch(launchName(state.id)) };
  if (!request.dirty || pinnedHeadOf(state) !== undefined)
    return { ...resolved, head: selection.isExplicit ? fetched?.selected : base.commit };
  const { commit: head, warnings } = await commitUncommitted(repo);
  for (const warning of warnings) report.warn(warning);
  return { ...resolved, head };
}

/** `name` is a local branch, or `HEAD` for a checkout that is on no branch. */
export async function findLocalBase(repo: UserRepository, name: string): Promise<Base | undefined> {
  const ref = `refs/heads/${name}`;
  const commit = name === 'HEAD' ? await headOf(repo) : await readRef(repo.repository, ref);
  return commit === undefined ? undefined : { ref: name === 'HEAD' ? commit : name, branch: name, commit };
}
