import { join, resolve } from 'node:path';
import type { Machine } from '../../system/machine.ts';

/**
 * Finds a checkout's git directory, and the common directory that all of its worktrees share. Undefined if the folder
 * is not a checkout.
 */
export async function gitFoldersOf(machine: Machine, checkout: string) {
  const read = async (path: string) =>
    (await machine.kindOf(path)) === 'file' ? (await machine.read(path))?.trim() : undefined;
  const dotGit = join(checkout, '.git');
  const gitFile = await read(dotGit);
  const gitDir = gitFile === undefined ? dotGit : resolve(checkout, gitFile.replace(/^gitdir: /, ''));
  if (!(await machine.kindOf(join(gitDir, 'HEAD')))) return undefined;
  return { gitDir, common: resolve(gitDir, (await read(join(gitDir, 'commondir'))) ?? '.') };
}

/** Whether a folder between `root` and a path below it is a symbolic link. */
export async function isBehindLink(machine: Machine, root: string, path: string): Promise<boolean> {
  const parts = path.split('/');
  for (let depth = 1; depth < parts.length; depth++) {
    if ((await machine.kindOf(join(root, ...parts.slice(0, depth)))) === 'link') return true;
  }
  return false;
}
