import type { Base } from '../../contract/result.ts';
import type { Origin } from '../context/origin.ts';
import type { Selection } from '../context/selection.ts';
import type { Repository } from '../git/git.ts';
import { branchMapping, fetchArguments, type RefMapping } from '../git/refspecs.ts';
import { readRefs } from '../git/repository.ts';
import { findSelectedCommit } from './find-commit.ts';

/** Where the base and the selection are, as of the last fetch. Each is undefined if it does not exist. */
export interface FetchedRefs {
  base: Base | undefined;
  /** The selection's commit on its remote. */
  selected: string | undefined;
  /** The commit of the selection's local branch. */
  local: string | undefined;
}

/** Fetches the base branch and the selection into a repository. */
export async function fetchSelection(origin: Origin, repository: Repository, base: string, selection: Selection) {
  await fetchMappings(origin, repository, branchMapping(base), selection);
  return readFetchedRefs(repository, base, selection);
}

/** Fetches a base and the selection's refs. A shallow repository that lacks the selected commit gets all their history. */
export async function fetchMappings(origin: Origin, repository: Repository, base: RefMapping, selection: Selection) {
  const { from, refs, commit } = selection;
  await origin.fetch(repository, fetchArguments('origin', [base, ...(from ? [] : refs)]));
  if (from) await origin.fetch(repository, fetchArguments(from, refs), { from });
  if (commit === undefined || (await repository.run(['rev-parse', '--is-shallow-repository'])) !== 'true') return;
  const fetched = await readRefs(
    repository,
    refs.map(({ local }) => local),
  );
  if ((await findSelectedCommit(repository, selection, fetched)) === undefined)
    await origin.fetch(repository, fetchArguments(from ?? 'origin', refs, ['--unshallow']), { from });
}

export async function readFetchedRefs(
  repository: Repository,
  base: string,
  selection: Selection,
): Promise<FetchedRefs> {
  const { local: baseRef } = branchMapping(base);
  const selectionRefs = selection.refs.map(({ local }) => local);
  const localBranch = `refs/heads/${selection.branch}`;
  const shortRef = `origin/${base}`;
  // Git resolves `origin/main` to a tag or a local branch of that name first. The base then needs its full name.
  const shadowing = [`refs/heads/${shortRef}`, `refs/tags/${shortRef}`];
  const refs = await readRefs(repository, [baseRef, ...selectionRefs, localBranch, ...shadowing]);
  const commit = base === 'HEAD' ? undefined : refs.get(baseRef);
  const isShadowed = shadowing.some((ref) => refs.has(ref) || ref === localBranch);
  return {
    base: commit === undefined ? undefined : { ref: isShadowed ? baseRef : shortRef, branch: base, commit },
    selected: await findSelectedCommit(repository, selection, refs),
    local: refs.get(localBranch),
  };
}
