// The failures for a selection or a base that does not exist, with the most likely cause as the hint.
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { COMMIT_ID } from '../../contract/fields.ts';
import { branchOfBase } from '../../contract/refs.ts';
import type { FullRequest } from '../../contract/request.ts';
import { spellingHint } from '../../contract/spelling.ts';
import { quoted, shellWord, shorten } from '../../contract/text.ts';
import { selectionOf } from '../context/selection.ts';
import type { Repository } from '../git/git.ts';
import { readRefs } from '../git/repository.ts';
import { userCheckoutOf, type RunState } from '../records/run-state.ts';

/** The names of origin's branches and tags, as far as they are known. */
export interface RefNames {
  branches: string[];
  tags: string[];
}

export function refNamesIn(refs: Map<string, string>, branchFolder = 'refs/heads/'): RefNames {
  const below = (folder: string) =>
    [...refs.keys()].flatMap((ref) => (ref.startsWith(folder) ? [ref.slice(folder.length)] : []));
  return { branches: below(branchFolder), tags: below('refs/tags/') };
}

export async function readRefNames(repository: Repository): Promise<RefNames> {
  return refNamesIn(await readRefs(repository, ['refs/remotes/origin', 'refs/tags']), 'refs/remotes/origin/');
}

export function baseNotFound(repo: string, base: string, names: RefNames): LaunchFailure {
  const spelling = names.branches.length > 0 ? shorten(spellingHint(base, names.branches), 300) : '';
  return new LaunchFailure('BASE_NOT_FOUND', `The base ${quoted(base)} is not a branch of ${repo}.`, {
    hint: `The base must be a branch, not a tag or a commit. ${otherFlagHint(base, names, 'base') ?? spelling}`.trim(),
  });
}

export function refNotFound({ id, request, record }: RunState, names: RefNames): LaunchFailure {
  const { repo, timeouts } = request;
  const { refs, description, from, commit } = selectionOf({ id, request });
  const waited = milliseconds(timeouts.ref) > 0 ? ` within ${timeouts.ref}` : '';
  if (from) {
    return new LaunchFailure('REF_NOT_FOUND', `${from} has no ${description}${waited}.`, {
      hint: "Check the contribution's sourceUrl and headBranch. Its author may have deleted the branch.",
    });
  }
  const { ownRemote } = record;
  const isWorktree = userCheckoutOf(request) !== undefined;
  const remote = isWorktree ? `The origin of ${repo}` : ownRemote ? `${repo}, like its remote ${ownRemote.url},` : repo;
  const detail = commit === undefined ? `: ${refs.map((ref) => ref.remote).join(' or ')} was not found` : '';
  return new LaunchFailure('REF_NOT_FOUND', `${remote} has no ${description}${detail}${waited}.`, {
    hint: selectionHint(request, names),
  });
}

function selectionHint({ pr, branch, tag, commit }: FullRequest, names: RefNames): string {
  const wait = 'If it is brand new, --ref-timeout 30s (timeouts.ref) waits for it.';
  if (commit !== undefined)
    return `A force push may have replaced it. The commit of a pull request needs --pr (pr) as well. ${wait}`;
  if (pr !== undefined) return `Check the number and the repository. ${wait}`;
  const [name, known] = tag === undefined ? [branch ?? '', names.branches] : [tag, names.tags];
  const others = known.filter((other) => other !== name);
  const spelling = others.length > 0 ? spellingHint(branchOfBase(name).replace(/^refs\/tags\//, ''), others) : '';
  const likelyCause = otherFlagHint(name, names, tag === undefined ? 'branch' : 'tag');
  return likelyCause ?? (spelling.startsWith('Did') ? spelling : `Check the name and the repository. ${wait}`);
}

/** Names the right flag, if `name` is of another kind than the `field` that it was given in. */
function otherFlagHint(name: string, { branches, tags }: RefNames, field: 'base' | 'branch' | 'tag') {
  const advise = (kind: string, value: string) =>
    `To start from that ${kind}, use --${kind} ${shellWord(value)} (${kind}).`;
  const tag = name.replace(/^refs\/tags\//, '');
  if (field !== 'tag' && (tags.includes(tag) || tag !== name)) return advise('tag', tag);
  if (field === 'tag' && branches.includes(branchOfBase(name))) return advise('branch', branchOfBase(name));
  return COMMIT_ID.test(name.toLowerCase()) ? advise('commit', name) : undefined;
}
