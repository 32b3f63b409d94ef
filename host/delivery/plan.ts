import type { Repository } from '../git/git.ts';
import { independentCommits, mergeAll, mergeCommits, mergeTrees, temporaryCommit, type Merge } from '../git/merge.ts';
import { isAncestor } from '../git/repository.ts';
import type { DeliveryRecord } from '../records/work.ts';
import type { Work } from './work.ts';

/** Where work is delivered to. */
export interface Target {
  /** The commit to build on. For working files, it is a temporary commit of those files. */
  tip: string;
  /** Whether upstream commits may become parents. False for working files, which get no commit. */
  takesParents: boolean;
  /** What the target got from this launch before. Only what has changed since then is delivered. */
  delivered?: Pick<DeliveryRecord, 'tree' | 'upstream'> & {
    /** The real commit of that state, if the agent itself pushed it. */
    commit?: string;
  };
}

/** The commit that delivering some work to a target would make. */
export interface Plan {
  tree: string;
  parents: string[];
  /** The parents merged with each other. What differs from this tree is the launch's own change. */
  baseTree: string;
  /** The upstream commits that the target has from the launch afterwards. */
  upstream: string[];
  /** The work's tree, with the changes of all those commits. */
  workTree: string;
}

/** Paths are bytes. */
export type PlanOrConflicts = (Plan & { conflicts?: never }) | { conflicts: string[] };

type MergeableWork = Pick<Work, 'head' | 'forkPoint' | 'tree' | 'upstream'>;

/** The commit that delivers the work to a target, unless the two conflict. */
export async function planDelivery(
  repository: Repository,
  work: MergeableWork,
  target: Target,
): Promise<PlanOrConflicts> {
  const { conflicts, ...plan } = await mergeWithTarget(repository, work, target);
  if (conflicts) return { conflicts };
  return { ...plan, baseTree: (await mergeAll(repository, plan.parents)).tree };
}

/**
 * Merges the work with a target, through temporary commits that tell git what each side already contains. Conflicting
 * files get markers, with the target's side first.
 *
 * If the target contains the commit that the launch started from, this is a true merge, and the upstream commits that
 * the agent merged become parents. Otherwise it is like a cherry-pick, with those commits in the merge base.
 */
export async function mergeWithTarget(
  repository: Repository,
  work: MergeableWork,
  { tip, takesParents, delivered }: Target,
): Promise<Omit<Plan, 'baseTree'> & Merge> {
  const earlierUpstream = delivered?.upstream ?? [];
  const upstream = await independentCommits(repository, [...work.upstream, ...earlierUpstream]);
  const { tree: workTree, conflicts: withDropped } = await mergeDroppedUpstream(repository, work, upstream);
  const base = delivered?.tree ?? work.head;
  if (upstream.length === 0)
    return { ...(await mergeTrees(repository, base, tip, workTree)), parents: [tip], upstream, workTree };

  let isTrueMerge = takesParents;
  for (const commit of [work.forkPoint, ...earlierUpstream]) isTrueMerge &&= await isAncestor(repository, commit, tip);
  const baseParents = [work.head, ...earlierUpstream, ...(delivered?.commit === undefined ? [] : [delivered.commit])];
  const shared = delivered ? await temporaryCommit(repository, base, baseParents) : work.head;
  const ours = await temporaryCommit(repository, tip, [tip, shared, ...(isTrueMerge ? [] : upstream)]);
  const theirs = await temporaryCommit(repository, workTree, [shared, ...upstream]);
  const merged = await mergeCommits(repository, ours, theirs);
  const conflicts = withDropped ? [...new Set([...withDropped, ...(merged.conflicts ?? [])])] : merged.conflicts;
  const parents = isTrueMerge ? await independentCommits(repository, [tip, ...upstream]) : [tip];
  return { tree: merged.tree, conflicts, parents, upstream, workTree };
}

/**
 * The agent may have undone a merge that was delivered before. The target's history keeps that merge, so its changes
 * are merged in again. Otherwise the delivery would revert them, and would later revert them upstream too.
 */
async function mergeDroppedUpstream(
  repository: Repository,
  work: Pick<Work, 'head' | 'tree' | 'upstream'>,
  upstream: string[],
): Promise<Merge> {
  const dropped = upstream.filter((commit) => !work.upstream.includes(commit));
  if (dropped.length === 0) return { tree: work.tree };
  const start = await temporaryCommit(repository, work.tree, [work.head, ...work.upstream]);
  const { tree, conflicts } = await mergeAll(repository, [start, ...dropped]);
  return conflicts.length > 0 ? { tree, conflicts } : { tree };
}
