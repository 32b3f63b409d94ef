// Slipway takes the index's lock itself, and lets git work on a copy of the index. A lock that git leaves in a crash
// cannot be told from that of a command which the user is running. This one names its owner.
import { copyFile, lstat, open, readFile, rename, rm, utimes } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode, ifPresent } from '../../../system/files.ts';
import type { Environment, Home } from '../../../system/home.ts';
import { applyFailed } from './failures.ts';

export interface LockedIndex {
  /** Makes git use the copy. */
  env: Environment;
  /** Replaces the index with the copy. */
  commit: () => Promise<void>;
}

/** An editor's git integration holds the index's lock for a moment, again and again. */
const [LOCK_WAIT_MS, LOCK_POLL_MS] = [2000, 50];

/** Runs `work` while no other git can write a checkout's index. The caller must hold the repository's apply lock. */
export async function withIndexLock<T>(
  home: Pick<Home, 'root'>,
  { checkout, gitDir }: { checkout: string; gitDir: string },
  work: (index: LockedIndex) => Promise<T>,
): Promise<T> {
  const [index, lock, copy] = [join(gitDir, 'index'), join(gitDir, 'index.lock'), join(gitDir, 'slipway-index')];
  const owner = `Held by \`slipway apply\`, for the worker of ${home.root}\n`;
  const deadline = Date.now() + LOCK_WAIT_MS;
  while (!(await tryLock(lock, owner))) {
    const hint = 'Wait for the git command that is running there. If there is none, one has crashed: delete that file.';
    if (Date.now() >= deadline) throw applyFailed(`The index of ${checkout} is locked by ${lock}.`, hint);
    await sleep(LOCK_POLL_MS);
  }
  const removeCopy = () => Promise.all([copy, `${copy}.lock`].map((path) => rm(path, { force: true })));
  try {
    await removeCopy();
    const stats = await ifPresent(lstat(index));
    if (stats) {
      await copyFile(index, copy);
      // Git needs the index's own time to notice a file that was edited right after it was staged.
      await utimes(copy, stats.atime, Math.floor(stats.mtimeMs / 1000));
    }
    return await work({ env: { GIT_INDEX_FILE: copy }, commit: () => rename(copy, index) });
  } finally {
    await removeCopy();
    await rm(lock, { force: true });
  }
}

/** Creates the lock, or takes over one that the same owner left in a crash. */
async function tryLock(lock: string, owner: string): Promise<boolean> {
  let file;
  try {
    file = await open(lock, 'wx');
    await file.writeFile(owner);
    return true;
  } catch (error) {
    if (errorCode(error) === 'EEXIST') return (await ifPresent(readFile(lock, 'utf8'))) === owner;
    if (file) await rm(lock, { force: true });
    throw error;
  } finally {
    await file?.close();
  }
}
