import { repoIdentity } from '../../contract/repo.ts';
import type { LaunchRequest } from '../../contract/request.ts';
import { quoted } from '../../contract/text.ts';
import { shortHash } from '../../system/home.ts';

/** A ref of origin, and the name under which it is kept here. */
export interface Source {
  remote: string;
  local: string;
}

export interface Selection {
  /** The local branch. */
  branch: string;
  /** Where its commit may be, in order of preference. */
  sources: Source[];
  /** The repository that has those refs, where it is not origin. */
  from?: string;
  /** Whether the caller chose it. If not, a missing source is no failure. */
  isChosen: boolean;
  description: string;
}

/** A fetch that shows its progress, and touches no ref but those that it names. */
export const FETCH = ['fetch', '--progress', '--no-tags', '--no-write-fetch-head'];

type Selecting = Pick<LaunchRequest, 'pr' | 'branch' | 'forge' | 'contribution' | 'expectSha'>;

/** What a launch checks out. Only the typed fields decide it. */
export function selectionOf(id: string, request: Selecting): Selection {
  const { pr, branch, contribution } = request;
  if (contribution) {
    const { sourceUrl, headBranch } = contribution;
    const remote = `refs/heads/${headBranch}`;
    return {
      branch: branch ?? headBranch,
      sources: [
        { remote, local: `refs/slipway/contributions/${shortHash(`${repoIdentity(sourceUrl)} ${remote}`)}/head` },
      ],
      from: sourceUrl,
      isChosen: true,
      description: `branch ${quoted(headBranch)}`,
    };
  }
  if (pr !== undefined) {
    return {
      branch: branch ?? `pr-${pr}`,
      sources: pullSources(request),
      isChosen: true,
      description: `pull request #${pr}`,
    };
  }
  const name = branch ?? `slipway/${id}`;
  return {
    branch: name,
    sources: [branchSource(name)],
    isChosen: branch !== undefined,
    description: `branch ${quoted(name)}`,
  };
}

/** What the selection's commit must start with. */
export function expectedSha({ expectSha = '', contribution }: Selecting): string {
  return contribution && contribution.headSha.length > expectSha.length ? contribution.headSha : expectSha;
}

export function branchSource(branch: string): Source {
  return { remote: `refs/heads/${branch}`, local: `refs/remotes/origin/${branch}` };
}

export function pullSources({ pr, forge, contribution }: Selecting): Source[] {
  if (pr === undefined || contribution) return [];
  const kinds = { github: ['pull'], gitlab: ['merge-requests'], any: ['pull', 'merge-requests'] }[forge ?? 'any'];
  return kinds.map((kind) => ({ remote: `refs/${kind}/${pr}/head`, local: `refs/slipway/${kind}/${pr}/head` }));
}

/**
 * The arguments of a fetch after which each source is exactly as origin has it, or gone. A plain name would fail the
 * whole fetch when it is missing, and git would try it under refs/tags too; a pattern does neither, and can be pruned.
 */
export function fetchArguments(remote: string, sources: Source[]): string[] {
  const refspecs = new Set(sources.map(refspecOf));
  return [...FETCH, '--prune', '--update-shallow', '--refmap=', '--', remote, ...refspecs];
}

export function refspecOf({ remote, local }: Source): string {
  return `+${remote}*:${local}*`;
}
