// The first history that a store needs is most of what it will ever hold, so that is not copied if it can be shared. What
// later heads add is copied: linking every pack would also keep each one that the mirror has merged into another since.
import type { Git } from '../git/git.ts';
import { linkPacks } from '../git/link-packs.ts';
import { hasAllObjects, writeAlternates } from '../git/objects.ts';
import { hasCommit } from '../git/repository.ts';
import { addShallowCommits, readShallowCommits } from '../git/shallow.ts';
import type { StoreRepository } from './store-repository.ts';

/** Gives the host's store hard links to a mirror's packs. Returns whether it then has `head` with all of its history. */
export async function linkMirror(git: Git, store: StoreRepository, mirror: string, head: string): Promise<boolean> {
  const { machine, gitDir, repository } = store;
  if (!(await machine.kindOf(mirror)) || !(await hasCommit(git.bare(mirror), head))) return false;
  if (!(await linkPacks(machine, mirror, gitDir, { isKept: true }))) return false;
  await addShallowCommits(machine, gitDir, await readShallowCommits(machine, mirror));
  // The mirror may have been half evicted.
  return hasAllObjects(repository, [head]);
}

/** Lets a remote machine's temporary store read the workspace's shared history. Returns whether that has `head`. */
export async function readSharedHistory(staging: StoreRepository, shared: string, gitDir: string, head: string) {
  const { machine, repository } = staging;
  await writeAlternates(machine, staging.gitDir, [shared]);
  await addShallowCommits(machine, staging.gitDir, await readShallowCommits(machine, gitDir));
  return hasCommit(repository, head);
}
