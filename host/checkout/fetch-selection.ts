import type { Base } from '../../contract/result.ts';
import type { Origin } from '../context/origin.ts';
import type { Selection } from '../context/selection.ts';
import { readRefs, type Repository } from '../git/git.ts';
import { branchMapping, fetchArguments } from '../git/refspecs.ts';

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
  const { from, refs } = selection;
  await origin.fetch(repository, fetchArguments('origin', [branchMapping(base), ...(from ? [] : refs)]));
  if (from) await origin.fetch(repository, fetchArguments(from, refs), { from });
  return readFetchedRefs(repository, base, selection);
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
    selected: selectionRefs.map((ref) => refs.get(ref)).find(Boolean),
    local: refs.get(localBranch),
  };
}
