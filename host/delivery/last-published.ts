import type { Repository } from '../git/git.ts';
import { isAncestor } from '../git/repository.ts';
import type { PushRecord } from '../records/work.ts';
import type { Target } from './plan.ts';

interface PushHistory {
  head: string;
  tip: string;
  /** See `SnapshotRecord.published`. */
  published: string | undefined;
  lastPush: PushRecord | undefined;
}

/** The latest state of the workspace that the remote has had: from the agent's own push, or from Slipway's last. */
export async function findLastPublished(repository: Repository, history: PushHistory): Promise<Target['delivered']> {
  const { head, tip, published, lastPush } = history;
  const upstream = lastPush?.delivery?.upstream ?? [];
  const isLatest = async (commit: string) =>
    (await isAncestor(repository, commit, tip)) &&
    !(await isAncestor(repository, commit, head)) &&
    (!lastPush || (await isAncestor(repository, lastPush.commit, commit)));
  if (published !== undefined && (await isLatest(published))) return { tree: published, commit: published, upstream };
  return lastPush && { tree: lastPush.delivery?.tree ?? lastPush.tree, upstream };
}
