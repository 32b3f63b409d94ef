// A sync fetches on the worker's host, into a scratch repository. Git in the workspace would obey the agent's settings,
// and a pull request's workspace gets no credential once its code has run.
import { LaunchFailure } from '../../contract/failure.ts';
import { parseForgeUrl } from '../../contract/forge.ts';
import { isPullRequest } from '../../contract/request.ts';
import type { Base } from '../../contract/result.ts';
import { fetchSelection } from '../checkout/fetch-selection.ts';
import { baseNotFound } from '../checkout/not-found.ts';
import type { RunContext } from '../context/run-context.ts';
import { selectedRefOf, type Selection } from '../context/selection.ts';
import type { Grant } from '../credentials/sources.ts';
import type { Remote } from '../delivery/remote.ts';
import { branchMapping } from '../git/refspecs.ts';
import { checkoutOf, pushBranchOf, userCheckoutOf, type RunState } from '../records/run-state.ts';
import { findLocalBase } from '../workspaces/worktree-ref.ts';
import { openRepository } from '../worktrees/repository.ts';

/** Where the base and the commit to merge are now. */
export interface Fetched {
  base: Base;
  /** Undefined if the selected ref is gone. */
  commit: string | undefined;
  /** The workspace's refs that track those of origin, with their new commits. */
  refs: Record<string, string>;
}

export function readGrantsOf({ record, request }: RunState): Grant[] {
  const [base, fork] = [parseForgeUrl(record.origin ?? ''), parseForgeUrl(request.contribution?.sourceUrl ?? '')];
  return [base, fork].flatMap((repository) => (repository ? [{ repository, rights: 'read', base }] : []));
}

/** `onHost` is the run on the worker's host, and `remote` its origin in the scratch repository. */
export async function fetchForSync(
  onHost: RunContext,
  remote: Remote | undefined,
  target: 'selection' | 'base',
): Promise<Fetched> {
  const { state } = onHost;
  const { request } = state;
  const { head, base: old } = checkoutOf(state);
  const selection = target === 'base' ? undefined : selectionToSync(state);
  const fetched =
    remote && (await fetchSelection(onHost.origin, remote.repository, old.branch, selection ?? NOTHING_SELECTED));

  const checkout = userCheckoutOf(request);
  const isBaseLocal = checkout !== undefined && (old.ref === old.branch || old.branch === 'HEAD');
  const found = isBaseLocal ? await findLocalBase(await openRepository(onHost, checkout), old.branch) : fetched?.base;
  if (!found) throw baseNotFound(request.repo, old.branch, { branches: [], tags: [] });
  const base = { ...found, ref: old.ref === old.commit ? found.commit : old.ref };
  const refs = isBaseLocal ? {} : { [branchMapping(base.branch).local]: base.commit };
  if (!selection) return { base, commit: base.commit, refs };

  const selected = fetched?.selected;
  if (selected !== undefined) {
    const [tracking] = request.tag === undefined && !isPullRequest(request) ? selection.refs : [];
    return { base, commit: selected, refs: { ...refs, ...(tracking && { [tracking.local]: selected }) } };
  }
  return { base, refs, commit: selection.isExplicit ? undefined : request.commit === undefined ? base.commit : head };
}

const NOTHING_SELECTED: Selection = { branch: '', refs: [], isExplicit: false, description: '' };

/** A launch that selects no branch follows the one that its work was pushed to, once origin has that. */
function selectionToSync(state: RunState): Selection {
  const { id, request } = state;
  const selection = selectedRefOf(id, request);
  if (selection.isExplicit && request.tag === undefined) return selection;
  return { ...selection, refs: [branchMapping(pushBranchOf(state)), ...(selection.isExplicit ? selection.refs : [])] };
}

export function selectionGone(state: RunState): LaunchFailure {
  const { description, from = state.request.repo } = selectionToSync(state);
  return new LaunchFailure('REF_NOT_FOUND', `${from} no longer has ${description}, so there is nothing to sync with.`, {
    hint: 'It may have been merged. The work is unchanged, and `--sync base` merges the base into it.',
  });
}
