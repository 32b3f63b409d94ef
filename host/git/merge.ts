import { splitZ, type Repository } from './git.ts';

export type Merge = { tree: string; conflicts?: never } | { conflicts: string[] };

/** Merges three trees, or commits' trees, without touching an index or a file. */
export async function mergeTrees(repository: Repository, base: string, ours: string, theirs: string): Promise<Merge> {
  const commit = (tree: string, ...parent: string[]) =>
    repository.run(['commit-tree', '-m', 'merge', ...parent, `${tree}^{tree}`]);
  // Git 2.39 cannot be told the merge base, so it is given a history in which `base` is that.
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
