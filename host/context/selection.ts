import { repoIdentity } from '../../contract/repo.ts';
import type { LaunchRequest } from '../../contract/request.ts';
import { quoted } from '../../contract/text.ts';
import { shortHash } from '../../system/home.ts';
import { generatedBranchOf } from '../../system/launch-name.ts';
import { branchMapping, tagMapping, type RefMapping } from '../git/refspecs.ts';

/** What a launch checks out: a pull request, a contribution, a branch, a tag, a commit, or its generated branch. */
export interface Selection {
  /** The local branch. */
  branch: string;
  /** The refs that may hold its commit, in order of preference. A name that ends in `/` stands for all refs below it. */
  refs: RefMapping[];
  /** The id, or its start, of a commit in the history of those refs. Without it, the ref's own commit is selected. */
  commit?: string;
  /** The repository that has those refs, if that is not origin. */
  from?: string;
  /** Whether the request selected it. For the generated branch, a missing ref is not a failure. */
  isExplicit: boolean;
  description: string;
}

type SelectionFields = Pick<LaunchRequest, 'pr' | 'branch' | 'tag' | 'commit' | 'forge' | 'contribution' | 'expectSha'>;

/** Only these typed fields of the request decide the selection: never labels, variables or a profile. */
export function selectionOf({ id, request }: { id: string; request: SelectionFields }): Selection {
  const selection = selectedRefOf(id, request);
  const { commit } = request;
  if (commit === undefined) return selection;
  if (selection.isExplicit)
    return { ...selection, commit, description: `commit ${commit} in ${selection.description}` };
  const refs = [branchMapping(''), tagMapping('')];
  return { ...selection, refs, commit, isExplicit: true, description: `commit ${commit} on any branch or tag` };
}

/** The selection as it would be without `commit`. */
export function selectedRefOf(id: string, request: SelectionFields): Selection {
  const { pr, branch, tag, contribution } = request;
  if (contribution) {
    const { sourceUrl, headBranch } = contribution;
    const remote = `refs/heads/${headBranch}`;
    const local = `refs/slipway/contributions/${shortHash(`${repoIdentity(sourceUrl)} ${remote}`)}/head`;
    return {
      branch: branch ?? headBranch,
      refs: [{ remote, local }],
      from: sourceUrl,
      isExplicit: true,
      description: `branch ${quoted(headBranch)}`,
    };
  }
  if (pr !== undefined) {
    const description = `pull request #${pr}`;
    return { branch: branch ?? `pr-${pr}`, refs: pullRefsOf(request), isExplicit: true, description };
  }
  const name = branch ?? generatedBranchOf(id);
  if (tag !== undefined)
    return { branch: name, refs: [tagMapping(tag)], isExplicit: true, description: `tag ${quoted(tag)}` };
  const description = `branch ${quoted(name)}`;
  return { branch: name, refs: [branchMapping(name)], isExplicit: branch !== undefined, description };
}

/** The prefix that the selected commit's id must have. Empty if the request expects no particular commit. */
export function expectedSha({ expectSha = '', contribution }: SelectionFields): string {
  return contribution && contribution.headSha.length > expectSha.length ? contribution.headSha : expectSha;
}

/** The refs of origin that may hold the selected pull request, depending on the forge. */
export function pullRefsOf({ pr, forge, contribution }: SelectionFields): RefMapping[] {
  if (pr === undefined || contribution) return [];
  const kinds = { github: ['pull'], gitea: ['pull'], gitlab: ['merge-requests'], any: ['pull', 'merge-requests'] }[
    forge ?? 'any'
  ];
  return kinds.map((kind) => ({ remote: `refs/${kind}/${pr}/head`, local: `refs/slipway/${kind}/${pr}/head` }));
}
