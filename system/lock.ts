import { readdir, readlink, rm, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode, ifPresent, makeFolder } from './files.ts';
import { identifySelf, isAlive, type ProcessIdentity } from './process-table.ts';

export type LockAttempt = { release: () => Promise<void> } | { holder: ProcessIdentity };

const FREE = 'free';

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
  const listNumbers = async () => (await readdir(folder)).map(Number).filter(Number.isInteger);
  for (;;) {
    const last = Math.max(0, ...(await listNumbers()));
    const owner = (await ifPresent(readlink(link(last)))) ?? FREE;
    const holder = owner === FREE ? undefined : (JSON.parse(owner) as ProcessIdentity);
    if (holder && isAlive(holder)) return { holder };

    const next = last + 1;
    try {
      await symlink(JSON.stringify(identifySelf()), link(next));
    } catch (error) {
      if (errorCode(error) === 'EEXIST') continue;
      throw error;
    }
    const numbers = await listNumbers();
    if (numbers.some((number) => number > next)) continue;
    await Promise.all(numbers.filter((number) => number < next).map((number) => rm(link(number), { force: true })));
    return { release: () => ifPresent(symlink(FREE, link(next + 1))) };
  }
}

export async function withFileLock<T>(folder: string, work: () => Promise<T>): Promise<T> {
  let attempt;
  while ('holder' in (attempt = await tryLock(folder))) await sleep(50);
  try {
    return await work();
  } finally {
    await attempt.release();
  }
}
