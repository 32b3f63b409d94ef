import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import type { Environment } from '../../system/home.ts';
import type { TreeEntry } from './diff.ts';
import type { Repository } from './git.ts';
import { AS_BYTES, joinZ } from './paths.ts';
import type { RepositoryOnMachine } from './transfer.ts';

/** Git would skip a path that is valid here, but not on Windows. */
export const ALLOW_ANY_NAME = { 'core.protectNTFS': 'false' };

/** Sets these paths in an index, or removes them from it. It reads no file. */
export async function setIndexEntries(repository: Repository, entries: TreeEntry[], env?: Environment): Promise<void> {
  if (entries.length === 0) return;
  const input = joinZ(entries.map(({ mode, id, path }) => `${mode} ${id}\t${path}`));
  await repository.run(['update-index', '-z', '--index-info'], { ...AS_BYTES, input, env, config: ALLOW_ANY_NAME });
}

/** Writes a tree that equals `tree`, except at these paths. Without `tree`, it has only these paths. */
export async function editTree(
  { machine, repository, gitDir }: RepositoryOnMachine,
  tree: string | undefined,
  entries: TreeEntry[],
): Promise<string> {
  if (tree !== undefined && entries.length === 0) return tree;
  const env = { GIT_INDEX_FILE: join(gitDir, `index-${randomUUID()}`) };
  try {
    await repository.run(['read-tree', tree ?? '--empty'], { env, config: ALLOW_ANY_NAME });
    await setIndexEntries(repository, entries, env);
    // In a partial clone, the files that were never checked out are missing.
    return await repository.run(['write-tree', '--missing-ok'], { env });
  } finally {
    await machine.remove(env.GIT_INDEX_FILE);
  }
}
