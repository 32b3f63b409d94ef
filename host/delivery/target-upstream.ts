// Which commits count as upstream also depends on what the target of a delivery has.
import type { Repository } from '../git/git.ts';
import { isAncestor } from '../git/repository.ts';
import { checkoutOf, type RunState } from '../records/run-state.ts';
import type { WorkRecord } from '../records/work.ts';
import { launchCommitsOf, newest, readGraph, withoutDescendants } from './commit-graph.ts';
import type { Target } from './plan.ts';
import { forkPointOf } from './work.ts';

interface TargetContext {
  repository: Repository;
  state: RunState;
  /** Absent for a snapshot of format 1. */
  work: WorkRecord | undefined;
}

/**
 * Where upstream commits only serve as the merge base, their changes are not delivered. So a commit on top of the
 * launch's own work, such as a reviewer's, must not count there unless the target has that work already.
 */
export async function upstreamForTarget(context: TargetContext, upstream: string[], { tip, takesParents }: Target) {
  const { repository, state, work } = context;
  if (!work || upstream.length === 0) return upstream;
  if (takesParents && (await isAncestor(repository, forkPointOf(state), tip))) return upstream;
  const graph = await readGraph(repository, [...upstream, `^${checkoutOf(state).head}`]);
  const lacking = [];
  for (const commit of launchCommitsOf(state.record, work))
    if (graph.has(commit) && !(await isAncestor(repository, commit, tip))) lacking.push(commit);
  return newest(withoutDescendants(lacking, graph), graph);
}

/** Adds, to what the target got before, the upstream commits that came with a push by the agent itself. */
export async function withPushedUpstream({ repository, state, work }: TargetContext, target: Target): Promise<Target> {
  const { delivered } = target;
  if (!work || delivered?.commit === undefined) return target;
  const graph = await readGraph(repository, [delivered.commit, `^${checkoutOf(state).head}`]);
  const own = launchCommitsOf(state.record, work);
  const others = [...graph.keys()].filter((commit) => !own.has(commit));
  return { ...target, delivered: { ...delivered, upstream: [...delivered.upstream, ...newest(others, graph)] } };
}
