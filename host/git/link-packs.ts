// Git never changes a pack, and a hard link keeps one when its mirror is repacked or evicted. All of this is on the
// worker's host.
import { chmod, link, readdir, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { errorCode, ifPresent, syncFolder } from '../../system/files.ts';
import type { Machine } from '../../system/machine.ts';
import { isLooseFolder, listPackFiles, packFolderOf } from './objects.ts';

/** The folders are on different file systems, or on one that has no hard links, or no more for this file. */
const CANNOT_LINK = ['EXDEV', 'EPERM', 'ENOTSUP', 'ENOSYS', 'EMLINK'];

/**
 * Gives the pack folder of `target` a read-only hard link to each pack of `mirror` that it lacks. Returns whether it now
 * has all of the mirror's objects. With `isKept`, `git repack` leaves those packs alone.
 */
export async function linkPacks(machine: Machine, mirror: string, target: string, { isKept = false } = {}) {
  const [wanted, present] = await Promise.all([listPackFiles(machine, mirror), listPackFiles(machine, target)]);
  if (wanted.length === 0 || (await machine.list(join(mirror, 'objects')))?.some(isLooseFolder)) return false;
  const missing = wanted.filter((name) => !present.includes(name));
  for (const name of missing) {
    const path = join(packFolderOf(target), name);
    try {
      // A crash may have left a pack without its index.
      await rm(path, { force: true });
      await link(join(packFolderOf(mirror), name), path);
    } catch (error) {
      if (errorCode(error) === 'ENOENT' || CANNOT_LINK.includes(errorCode(error) ?? '')) return false;
      throw error;
    }
    await chmod(path, 0o444);
    if (isKept && name.endsWith('.pack')) await writeFile(path.replace(/pack$/, 'keep'), '');
  }
  if (missing.length > 0) await syncFolder(packFolderOf(target));
  return true;
}

/** Lets `git repack` rewrite the kept packs that nothing else links to any more, and drop what no ref needs of them. */
export async function releaseUnsharedPacks(gitDir: string): Promise<void> {
  const folder = packFolderOf(gitDir);
  for (const name of ((await ifPresent(readdir(folder))) ?? []).filter((it) => it.endsWith('.keep'))) {
    const { nlink = 1 } = (await ifPresent(stat(join(folder, name.replace(/keep$/, 'pack'))))) ?? {};
    if (nlink === 1) await rm(join(folder, name));
  }
}
