import { readdir, readlink, rm, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode, ifPresent, makeFolder } from './files.ts';
import { identifySelf, isAlive, type ProcessIdentity } from './process-table.ts';
import { reportWait, type Wait } from './waits.ts';

export type LockAttempt = { release: () => Promise<void> } | { holder: ProcessIdentity };

const FREE = 'free';
const POLL_MS = 50;

/**
 * Tries to take a lock that is shared between processes. The lock is free as soon as its holder dies. It does not
 * expire by age, so a laptop that sleeps keeps it.
 *
 * The lock is a folder of numbered symbolic links, and the link with the highest number names the holder. To take or
 * release the lock, a process creates the next link, which only one process can do.
 */
export async function tryLock(folder: string): Promise<LockAttempt> {
  await makeFolder(folder);
  const link = (number: number) => join(folder, String(number));
  for (;;) {
    const { last, holder } = await readLock(folder);
    if (holder) return { holder };

    const next = last + 1;
    try {
      await symlink(JSON.stringify(identifySelf()), link(next));
    } catch (error) {
      if (errorCode(error) === 'EEXIST') continue;
      throw error;
    }
    const numbers = await listNumbers(folder);
    if (numbers.some((number) => number > next)) continue;
    await Promise.all(numbers.filter((number) => number < next).map((number) => rm(link(number), { force: true })));
    // On a full disk, no link can be created. A lock without any link is free too.
    return { release: () => symlink(FREE, link(next + 1)).catch(() => rm(link(next), { force: true })) };
  }
}

/** The number of the lock's last link, and the process that holds the lock, if that is still alive. */
export async function readLock(folder: string): Promise<{ last: number; holder?: ProcessIdentity }> {
  const last = Math.max(0, ...(await listNumbers(folder)));
  const owner = (await ifPresent(readlink(join(folder, String(last))))) ?? FREE;
  const holder = owner === FREE ? undefined : (JSON.parse(owner) as ProcessIdentity);
  return holder && isAlive(holder) ? { last, holder } : { last };
}

async function listNumbers(folder: string): Promise<number[]> {
  return ((await ifPresent(readdir(folder))) ?? []).map(Number).filter(Number.isInteger);
}

export async function withFileLock<T>(folder: string, work: () => Promise<T>, wait: Wait): Promise<T> {
  const release = await reportWait(awaitLock(folder, wait.signal), wait);
  try {
    return await work();
  } finally {
    await release();
  }
}

async function awaitLock(folder: string, signal: AbortSignal | undefined): Promise<() => Promise<void>> {
  for (;;) {
    signal?.throwIfAborted();
    const attempt = await tryLock(folder);
    if ('release' in attempt) return attempt.release;
    await sleep(POLL_MS);
  }
}
