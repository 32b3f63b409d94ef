import type { Repository } from '../git/git.ts';
import { listRevisions } from '../git/repository.ts';
import type { LaunchRecord } from '../records/record.ts';
import type { WorkRecord } from '../records/work.ts';

/** Maps each commit to its parents. A commit comes before its parents. */
export type CommitGraph = Map<string, string[]>;

export async function readGraph(repository: Repository, revisions: string[]): Promise<CommitGraph> {
  const lines = await listRevisions(repository, revisions, ['--topo-order', '--parents']);
  return new Map(lines.map((line) => line.split(' ')).map(([commit = '', ...parents]) => [commit, parents]));
}

/** Those of `commits` that are not ancestors of another. */
export function newest(commits: string[], graph: CommitGraph): string[] {
  const wanted = new Set(commits);
  const ancestors = new Set<string>();
  const found = [];
  for (const [commit, parents] of graph) {
    if (!ancestors.has(commit) && wanted.has(commit)) found.push(commit);
    if (ancestors.has(commit) || wanted.has(commit)) for (const parent of parents) ancestors.add(parent);
  }
  return found;
}

/** The graph's commits that are neither among `commits` nor descendants of one. */
export function withoutDescendants(commits: string[], graph: CommitGraph): string[] {
  const excluded = new Set(commits);
  for (const [commit, parents] of [...graph].reverse())
    if (parents.some((parent) => excluded.has(parent))) excluded.add(commit);
  return [...graph.keys()].filter((commit) => !excluded.has(commit));
}

/** The commits that the agent made, and those that Slipway made of its work. They are never upstream. */
export function launchCommitsOf(record: LaunchRecord, { ownCommits }: Pick<WorkRecord, 'ownCommits'>): Set<string> {
  const deliveries = [...(record.pushed ?? []), ...(record.applied ?? [])];
  // A delivery may end at a commit that already existed. Format 1 did not record whether it did.
  const made = deliveries.flatMap(({ commit, delivery }) => (delivery ? delivery.created : commit) ?? []);
  return new Set([...ownCommits, ...made]);
}
