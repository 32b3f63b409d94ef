import { findLastPublished } from '../delivery/last-published.ts';
import { mergeWithTarget } from '../delivery/plan.ts';
import { upstreamForTarget, withPushedUpstream } from '../delivery/target-upstream.ts';
import type { Repository } from '../git/git.ts';
import { independentCommits, mergeCommits, temporaryCommit } from '../git/merge.ts';
import { listRevisions, isAncestor, excluding } from '../git/repository.ts';
import { setupsOf, type LaunchRecord, type SnapshotRecord } from '../records/record.ts';
import { checkoutOf, type RunState } from '../records/run-state.ts';
import type { DeliveryRecord } from '../records/work.ts';

/** The work after a sync. In a conflicting file, the side of the commit that was merged comes first. */
export interface MergedWork {
  head: string;
  tree: string;
  /** As bytes. */
  conflicts: string[];
  /** See `WorkRecord`. */
  heads: string[];
  upstream: string[];
  /** For each tree in the record that builds on the old head, the same changes on the new one. */
  movedTrees: Map<string, string>;
}

export interface WorkToMerge {
  repository: Repository;
  state: RunState;
  snapshot: SnapshotRecord;
  upstream: string[];
}

/** Merges the base into the work, as the agent could have. The head stays, and a delivery makes the merge commit. */
export async function mergeBase(work: WorkToMerge, base: string): Promise<MergedWork> {
  const { repository, state, snapshot, upstream } = work;
  const { head } = checkoutOf(state);
  const { heads = [head] } = snapshot.work ?? {};
  const start = await temporaryCommit(repository, snapshot.tree, [head, ...upstream]);
  const { tree, conflicts = [] } = await mergeCommits(repository, base, start);
  const isNew = (await listRevisions(repository, [base, ...excluding([head, ...heads])], ['--max-count=1'])).length > 0;
  const newest = await independentCommits(repository, [head, ...upstream, base]);
  return {
    ...{ head, tree, conflicts, movedTrees: new Map() },
    heads: isNew ? [...heads, base] : heads,
    upstream: newest.filter((commit) => commit !== head),
  };
}

/** Puts the work on the selection's new tip, by the same merge as a push. What the tip has of it is not merged twice. */
export async function mergeOntoTip(work: WorkToMerge, tip: string): Promise<MergedWork> {
  const { repository, state, snapshot } = work;
  const { head } = checkoutOf(state);
  const { heads = [head] } = snapshot.work ?? {};
  if (tip === head)
    return { head, tree: snapshot.tree, conflicts: [], heads, upstream: work.upstream, movedTrees: new Map() };

  const ownPush = state.record.pushed?.findLast(({ branch }) => branch === undefined);
  // A force push may have dropped it.
  const lastPush = ownPush && (await isAncestor(repository, ownPush.commit, tip)) ? ownPush : undefined;
  const delivered = await findLastPublished(repository, { head, tip, published: snapshot.published, lastPush });
  const context = { repository, state, work: snapshot.work };
  const target = await withPushedUpstream(context, { tip, takesParents: true, delivered });
  const move = (tree: string, upstream: string[]) =>
    mergeWithTarget(repository, { head, forkPoint: head, tree, upstream }, target);

  const {
    tree,
    conflicts = [],
    parents,
  } = await move(snapshot.tree, await upstreamForTarget(context, work.upstream, target));
  const movedTrees = new Map<string, string>();
  for (const earlier of treesOnHead(state.record))
    if (!movedTrees.has(earlier.tree)) movedTrees.set(earlier.tree, (await move(earlier.tree, earlier.upstream)).tree);
  const upstream = parents.filter((commit) => commit !== tip);
  return { head: tip, tree, conflicts, heads: [tip, ...upstream], upstream, movedTrees };
}

/** The trees that later deliveries compare the work with: those of earlier deliveries, and of setups. */
function treesOnHead(record: LaunchRecord): Pick<DeliveryRecord, 'tree' | 'upstream'>[] {
  const setups = setupsOf(record).flatMap(({ before, after }) => (after === undefined ? [] : [before, after]));
  return [
    ...otherDeliveriesOf(record).map(({ tree, delivery }) => delivery ?? { tree, upstream: [] }),
    ...setups.map((tree) => ({ tree, upstream: [] })),
  ];
}

function otherDeliveriesOf({ applied = [], pushed = [] }: LaunchRecord) {
  return [...applied, ...pushed.filter(({ branch }) => branch !== undefined)];
}

/**
 * Moves a record's trees to the new head, whose tree is `headTree`. Otherwise the commits in between would count as the
 * launch's own changes.
 */
export function moveRecordedTrees(record: LaunchRecord, { movedTrees }: MergedWork, headTree: string): void {
  const moved = (tree: string) => movedTrees.get(tree) ?? tree;
  for (const setup of setupsOf(record))
    if (setup.after !== undefined) Object.assign(setup, { before: moved(setup.before), after: moved(setup.after) });
  const others = otherDeliveriesOf(record);
  for (const entry of [...(record.applied ?? []), ...(record.pushed ?? [])]) {
    const { tree, commit, delivery = { tree, upstream: [], heads: [], created: commit ? [commit] : [] } } = entry;
    // What the launch's own branch has of the work is in the new head.
    const onHead = others.includes(entry) ? { tree: moved(delivery.tree) } : { tree: headTree, upstream: [] };
    entry.delivery = { ...delivery, ...onHead };
  }
}
