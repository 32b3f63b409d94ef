import { readdir, readlink, rm, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode, ifPresent, makeFolder } from './files.ts';
import { identifySelf, isAlive, type ProcessIdentity } from './process-table.ts';

export type LockAttempt = { release: () => Promise<void> } | { holder: ProcessIdentity };

const FREE = 'free';

/**
 * A lock between processes that is free the moment its holder dies, and that a sleeping laptop does not lose, as it
 * would one that goes stale by age. Each change of hands makes the next numbered link, which only one process can do.
 */
export async function tryLock(folder: string): Promise<LockAttempt> {
  await makeFolder(folder);
  const link = (turn: number) => join(folder, String(turn));
  const turns = async () => (await readdir(folder)).map(Number).filter(Number.isInteger);
  for (;;) {
    const last = Math.max(0, ...(await turns()));
    const owner = (await ifPresent(readlink(link(last)))) ?? FREE;
    const holder = owner === FREE ? undefined : (JSON.parse(owner) as ProcessIdentity);
    if (holder && isAlive(holder)) return { holder };

    const mine = last + 1;
    try {
      await symlink(JSON.stringify(identifySelf()), link(mine));
    } catch (error) {
      if (errorCode(error) === 'EEXIST') continue;
      throw error;
    }
    const all = await turns();
    if (all.some((turn) => turn > mine)) continue;
    await Promise.all(all.filter((turn) => turn < mine).map((turn) => rm(link(turn), { force: true })));
    return { release: () => ifPresent(symlink(FREE, link(mine + 1))) };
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
