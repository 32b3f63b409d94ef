import { LaunchFailure } from '../../contract/failure.ts';
import { bytes, formatSize } from '../../contract/size.ts';
import { firstFew } from '../../contract/text.ts';
import type { GitTools } from './git.ts';
import { displayPath } from './paths.ts';

/** The new and changed files of a working tree are too large to be recorded. */
export class TooLargeError extends LaunchFailure {}

/** Fails if these files of a working tree, given as bytes, add up to more than `maxChangedSize`. It reads no file. */
export async function requireWithinSizeLimit({ machine, maxChangedSize }: GitTools, workTree: string, paths: string[]) {
  if (maxChangedSize === undefined || paths.length === 0) return;
  const sizes = await machine.sizesOf(workTree, paths);
  const total = sizes.reduce((sum, size) => sum + size, 0);
  if (total <= bytes(maxChangedSize)) return;
  const largest = paths
    .map((path, index) => ({ path, size: sizes[index] ?? 0 }))
    .sort((a, b) => b.size - a.size)
    .map(({ path, size }) => `${displayPath(path)} (${formatSize(size)})`);
  const problem = `The new and changed files have ${formatSize(total)}, over the limit of ${maxChangedSize}.`;
  throw new TooLargeError('SNAPSHOT_FAILED', `${problem} The largest: ${firstFew(largest, 3)}.`, {
    hint: "Delete or ignore such files, or raise `snapshots.maxSize` in the worker's configuration.",
  });
}
