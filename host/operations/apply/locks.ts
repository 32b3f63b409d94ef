import { createKeyedMutex } from '../../../system/keyed-mutex.ts';
import { waitingFor, type Waiter } from '../../../system/waits.ts';
import type { UserRepository } from '../../worktrees/repository.ts';

export type ApplyLocks = ReturnType<typeof createApplyLocks>;

/** Lets only one apply at a time change a user's repository, and counts the applies that have done so. */
export function createApplyLocks() {
  const mutex = createKeyedMutex();
  const writeCounts = new Map<string, number>();
  const writeCount = ({ common }: UserRepository) => writeCounts.get(common) ?? 0;
  return {
    withLock: <T>({ common, path }: UserRepository, work: () => Promise<T>, waiter: Waiter) =>
      mutex(common, work, waitingFor(`another apply to ${path}`, waiter)),
    writeCount,
    countWrite: (repo: UserRepository) => writeCounts.set(repo.common, writeCount(repo) + 1),
  };
}
