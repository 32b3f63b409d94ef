// With `sparse`, the baseline marks the files outside the folders as skipped, so that a snapshot does not find each of them
// missing and put it back. A snapshot unmarks only those that the agent has touched.
import { inSparseCheckout } from '../../contract/sparse.ts';
import type { Repository } from '../git/git.ts';
import { AS_BYTES, fromBytes, joinZ, splitZ } from '../git/paths.ts';
import type { WorkspaceIndex } from './workspace-index.ts';

/** With this, git itself unmarks each skipped file that is on disk. */
export const NOTICE_PRESENT_FILES = { 'core.sparseCheckout': 'true' };

export async function skipOutsideFolders(baseline: Repository, sparse: string[]): Promise<void> {
  await mark(baseline, '--skip-worktree', splitZ(await baseline.run(['ls-files', '-z'], AS_BYTES)), sparse);
}

/** Unmarks the files that the workspace's index has changed, and those that the agent has checked out and deleted. */
export async function unskipTouched(baseline: Repository, index: WorkspaceIndex, sparse: string[]): Promise<void> {
  const added = new Set(index.changes.filter(({ before }) => Number(before.mode) === 0).map(({ path }) => path));
  const touched = [...index.changes.map(({ path }) => path), ...(await index.listDeleted())];
  await mark(
    baseline,
    '--no-skip-worktree',
    touched.filter((path) => !added.has(path)),
    sparse,
  );
  // The baseline has no file times for a folder that was added later, so all of its files would count as changed.
  await baseline.runWithStatus(['update-index', '-q', '--ignore-submodules', '--refresh']);
}

/** Sets or clears the bit of those of `paths`, as bytes, that are outside the folders. */
async function mark(baseline: Repository, flag: string, paths: string[], sparse: string[]): Promise<void> {
  const isInside = inSparseCheckout(sparse);
  const outside = paths.filter((path) => !isInside(fromBytes(path)));
  if (outside.length > 0)
    await baseline.run(['update-index', flag, '-z', '--stdin'], { ...AS_BYTES, input: joinZ(outside) });
}
