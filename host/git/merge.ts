import { splitZ, type Repository } from './git.ts';

export type Merge = { tree: string; conflicts?: never } | { conflicts: string[] };

/** Merges three trees, or commits' trees, without touching an index or a file. */
export async function mergeTrees(repository: Repository, base: string, ours: string, theirs: string): Promise<Merge> {
  const commit = (tree: string, ...parent: string[]) =>
    repository.run(['commit-tree', '-m', 'merge', ...parent, `${tree}^{tree}`]);
  // `git merge-tree` has no `--merge-base` in git 2.39, so this builds a history whose merge base is `base`.
  const root = await commit(base);
  const sides = [await commit(ours, '-p', root), await commit(theirs, '-p', root)];
  const { isSuccess, output } = await repository.runWithStatus([
    'merge-tree',
    '--write-tree',
    '--name-only',
    '--no-messages',
    '-z',
    ...sides,
  ]);
  const [tree = '', ...conflicts] = splitZ(output);
  return isSuccess ? { tree } : { conflicts };
}
