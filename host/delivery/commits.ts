import { basename } from 'node:path';
import { isPrompted } from '../../contract/agent.ts';
import { printable } from '../../contract/text.ts';
import { launchName } from '../../system/launch-name.ts';
import type { Repository } from '../git/git.ts';
import { independentCommits, mergeAll, mergeTrees } from '../git/merge.ts';
import { treeOf, listRevisions, excluding } from '../git/repository.ts';
import { hasAgentStarted } from '../records/record.ts';
import { checkoutOf, type RunState } from '../records/run-state.ts';
import type { Committer } from './committer.ts';
import type { Plan } from './plan.ts';
import type { Work } from './work.ts';

export interface CommitRequest {
  work: Work;
  plan: Plan;
  /** The target's tip. */
  tip: string;
  /** With its trailers. */
  message: string;
  /** The revisions that select the agent's commits to keep. Absent if the work becomes one commit. */
  keep?: string[];
}

/** Creates the commits for a plan. `to` is the target's new tip, whose tree is the plan's, whatever is kept. */
export async function createCommits(repository: Repository, committer: Committer, request: CommitRequest) {
  const created: string[] = [];
  const commit: Committer['commit'] = async (...args) => {
    const id = await committer.commit(...args);
    created.push(id);
    return id;
  };
  return { to: await createTip(repository, { ...committer, commit }, request), created };
}

async function createTip(repository: Repository, committer: Committer, request: CommitRequest): Promise<string> {
  const { work, plan, tip, message, keep } = request;
  const finish = async (parents: string[], text: string) => {
    const [only] = parents.length === 1 ? parents : [];
    if (only !== undefined && (await treeOf(repository, only)) === plan.tree) return only;
    return committer.commit(plan.tree, parents, text);
  };
  const kept = keep ? await listRevisions(repository, keep, ['--reverse', '--topo-order', '--parents']) : [];
  if (kept.length === 0) return finish(plan.parents, message);

  // The agent's commits have the launch's head as an ancestor. Where the target must not get that history, as with a
  // pull request's commits or the private commit of `dirty`, they are cherry-picked. Elsewhere they keep their ids.
  const isTrueMerge = await containsAll(repository, plan.parents, [work.head, ...plan.upstream]);
  if (!isTrueMerge) {
    const onto = plan.parents[0] ?? tip;
    const pick = (await isHeadRewritten(repository, request, kept))
      ? pickRewritten(repository, request, onto)
      : pickChanges(repository);
    const picked = await cherryPick(repository, committer, kept, onto, pick);
    return finish(await independentCommits(repository, [picked, ...plan.parents]), message);
  }
  const heads = await independentCommits(repository, work.heads);
  const [only] = heads.length === 1 ? heads : [];
  const isAllCommitted = only !== undefined && (await treeOf(repository, only)) === work.tree;
  const last = isAllCommitted ? only : await committer.commit(work.tree, heads, message);
  const parents = await independentCommits(repository, [tip, last, ...plan.parents]);
  return finish(parents, parents.length > 1 ? `Merge: ${message}` : message);
}

async function containsAll(repository: Repository, tips: string[], commits: string[]): Promise<boolean> {
  return (await listRevisions(repository, [...commits, ...excluding(tips)], ['--max-count=1'])).length === 0;
}

/** Whether the commits to keep replace the launch's head, as after a rebase or an amend, and so hold its changes. */
async function isHeadRewritten(repository: Repository, { work, plan, tip }: CommitRequest, [oldest = '']: string[]) {
  if (await containsAll(repository, work.heads, [work.head])) return false;
  // Otherwise they follow commits that were delivered before.
  return containsAll(repository, [work.head, tip, ...plan.upstream], oldest.split(' ').slice(1));
}

/** Gives the tree for the copy of `commit` that follows `current`, or undefined to make no copy. */
type Picker = (commits: { commit: string; parent: string; current: string }) => Promise<string | undefined>;

function pickChanges(repository: Repository): Picker {
  return async ({ commit, parent, current }) => {
    const { tree, conflicts } = await mergeTrees(repository, parent, current, commit);
    if (conflicts) throw new CherryPickConflict(commit, conflicts);
    return tree;
  };
}

/**
 * Takes how each commit differs from the launch's head, not from its parent, so that head's own changes stay out. A
 * commit that conflicts, such as the first of a pull request's rebased commits, becomes part of the next.
 */
function pickRewritten(repository: Repository, { work, plan }: CommitRequest, onto: string): Picker {
  return async ({ commit }) => {
    const bases = plan.upstream.length > 0 && (await repository.tryRun(['merge-base', '-a', commit, ...plan.upstream]));
    const upstream = bases ? bases.split('\n') : [];
    const start = await mergeAll(repository, await independentCommits(repository, [work.head, ...upstream]));
    const { tree, conflicts } = await mergeTrees(repository, start.tree, onto, commit);
    return conflicts ? undefined : tree;
  };
}

/** Each line of `commits` is a commit and its parents. Merges are skipped, as `git rebase` skips them. */
async function cherryPick(
  repository: Repository,
  committer: Committer,
  commits: string[],
  onto: string,
  pick: Picker,
): Promise<string> {
  let current = onto;
  for (const [commit = '', parent, ...otherParents] of commits.map((line) => line.split(' '))) {
    if (parent === undefined || otherParents.length > 0) continue;
    const tree = await pick({ commit, parent, current });
    if (tree === undefined || tree === (await treeOf(repository, current))) continue;
    const format = '--format=%an%x00%ae%x00%aI%x00%B';
    const details = await repository.run(['rev-list', '--max-count=1', '--no-commit-header', format, commit]);
    const [GIT_AUTHOR_NAME, GIT_AUTHOR_EMAIL, GIT_AUTHOR_DATE, message = ''] = details.split('\0');
    current = await committer.commit(tree, [current], message, { GIT_AUTHOR_NAME, GIT_AUTHOR_EMAIL, GIT_AUTHOR_DATE });
  }
  return current;
}

export class CherryPickConflict extends Error {
  readonly commit: string;
  /** As bytes. */
  readonly paths: string[];

  constructor(commit: string, paths: string[]) {
    super(`The commit ${commit} conflicts.`);
    this.commit = commit;
    this.paths = paths;
  }
}

/** Adds the trailers that say where a commit came from. */
export async function withTrailers(repository: Repository, state: RunState, message: string): Promise<string> {
  const { runs } = state.record;
  // A plain command may have run after the agent that did the work.
  const worked = runs.findLast((run) => isPrompted(run.request.agent) && hasAgentStarted(run));
  const { name, command = [], model } = (worked ?? runs.findLast(hasAgentStarted) ?? state).request.agent;
  const trailers = {
    'Slipway-Launch': launchName(state.id),
    'Slipway-Head': checkoutOf(state).head,
    'Slipway-Agent': name ?? basename(command[0] ?? ''),
    'Slipway-Model': model,
  };
  const args = Object.entries(trailers).flatMap(([key, value]) =>
    value ? [`--trailer=${key}: ${printable(value)}`] : [],
  );
  return repository.run(['interpret-trailers', '--no-divider', ...args], { input: `${message.trimEnd()}\n` });
}
