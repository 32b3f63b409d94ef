// When git updates a sparse checkout, it takes every file outside the folders off the disk. The agent and the check must
// still see those that are part of the work.
import { inSparseCheckout } from '../../contract/sparse.ts';
import { diffTrees, isBlob } from '../git/diff.ts';
import type { CallOptions, Repository } from '../git/git.ts';
import { AS_BYTES, fromBytes, joinZ } from '../git/paths.ts';
import type { SnapshotStore } from '../snapshots/store.ts';

/** The files outside the folders, as bytes, that the work had changed before a sync, and that the merged tree has. */
export async function findWorkOutsideFolders(
  { onHost: { repository } }: SnapshotStore,
  sparse: string[] | undefined,
  before: { head: string; tree: string },
  mergedTree: string,
): Promise<string[]> {
  if (!sparse) return [];
  const isInside = inSparseCheckout(sparse);
  const merged = await diffTrees(repository, before.tree, mergedTree);
  const gone = new Set(merged.filter((change) => !isBlob(change)).map(({ path }) => path));
  const work = (await diffTrees(repository, before.head, before.tree)).filter(isBlob).map(({ path }) => path);
  return work.filter((path) => !gone.has(path) && !isInside(fromBytes(path)));
}

export async function checkOutSkipped(repository: Repository, paths: string[], options?: CallOptions): Promise<void> {
  if (paths.length === 0) return;
  const call = { ...options, ...AS_BYTES, input: joinZ(paths) };
  await repository.run(['update-index', '--no-skip-worktree', '-z', '--stdin'], call);
  await repository.run(['checkout-index', '--force', '--index', '-z', '--stdin'], call);
}
