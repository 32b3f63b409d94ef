import { settleAll } from '../../system/promises.ts';
import type { Repository } from './git.ts';
import { AS_BYTES, splitZ } from './paths.ts';
import { treeOf } from './repository.ts';

export interface Merge {
  /** If there are conflicts, their files have conflict markers. */
  tree: string;
  /** The conflicting paths, as bytes. Absent if the merge is clean. */
  conflicts?: string[];
}

/** A commit that only serves to give `git merge-tree` a history. `tree` may also be a commit. */
export function temporaryCommit(repository: Repository, tree: string, parents: string[] = []): Promise<string> {
  const parentArgs = [...new Set(parents)].flatMap((parent) => ['-p', parent]);
  return repository.run(['commit-tree', '-m', 'merge', ...parentArgs, `${tree}^{tree}`]);
}

/** Merges two commits as `git merge` would, without touching an index or a file. */
export async function mergeCommits(repository: Repository, ours: string, theirs: string): Promise<Merge> {
  const flags = ['--write-tree', '--name-only', '--no-messages', '--allow-unrelated-histories', '-z'];
  const { isSuccess, output } = await repository.runWithStatus(['merge-tree', ...flags, ours, theirs], AS_BYTES);
  const [tree, ...conflicts] = splitZ(output);
  if (tree === undefined) throw new Error(`git could not merge ${ours} and ${theirs}.`);
  return isSuccess ? { tree } : { tree, conflicts };
}

/** Merges three trees, or commits' trees, whatever their histories. */
export async function mergeTrees(repository: Repository, base: string, ours: string, theirs: string): Promise<Merge> {
  // `git merge-tree` has no `--merge-base` in git 2.39, so this builds a history whose merge base is `base`.
  const root = await temporaryCommit(repository, base);
  const sides = await settleAll([
    temporaryCommit(repository, ours, [root]),
    temporaryCommit(repository, theirs, [root]),
  ]);
  return mergeCommits(repository, ...sides);
}

/** Merges commits one after another, and continues past conflicts. One commit gives its own tree. */
export async function mergeAll(repository: Repository, [first = '', ...others]: string[]): Promise<Required<Merge>> {
  let current = first;
  const conflicts = [];
  for (const other of others) {
    const merged = await mergeCommits(repository, current, other);
    conflicts.push(...(merged.conflicts ?? []));
    current = await temporaryCommit(repository, merged.tree, [current, other]);
  }
  return { tree: await treeOf(repository, current), conflicts };
}

/** Drops each commit that is an ancestor of another in the list, and keeps the order of the rest. */
export async function independentCommits(repository: Repository, commits: string[]): Promise<string[]> {
  const unique = [...new Set(commits)];
  if (unique.length < 2) return unique;
  const independent = await repository.run(['merge-base', '--independent', ...unique]);
  return unique.filter((commit) => independent.includes(commit));
}
