import { LaunchFailure } from '../../contract/failure.ts';
import { readRef } from '../git/repository.ts';
import { findUniqueCommit } from '../git/unique-commits.ts';
import { listWorktrees, type UserRepository } from './repository.ts';

/**
 * Whether `tip` has a commit that is not reachable from any branch other than `except`, any tag, any remote-tracking
 * branch, any ref under refs/slipway, or `knownCommits`.
 */
async function hasUniqueCommits(
  { repository }: UserRepository,
  tip: string,
  except: string | undefined,
  knownCommits: string[],
) {
  const others = [
    ...(except === undefined ? [] : [`--exclude=${except}`]),
    '--branches',
    '--tags',
    '--remotes',
    '--glob=refs/slipway/*',
  ];
  return (await findUniqueCommit(repository, [tip], others, knownCommits)) !== undefined;
}

/** The reason why a worktree with no uncommitted work still must not be removed, if there is one. */
export async function findWorktreeRemovalBlocker(
  repo: UserRepository,
  path: string,
  knownCommits: string[],
): Promise<string | undefined> {
  const listed = (await listWorktrees(repo)).find((worktree) => worktree.path === path);
  if (listed?.lock !== undefined) return 'is locked';
  if (!listed || listed.branch !== undefined || !(await hasUniqueCommits(repo, listed.head, undefined, knownCommits)))
    return undefined;
  return `has commits on a detached HEAD (${listed.head.slice(0, 12)}) that no branch, tag or remote reaches`;
}

/** Removes one worktree's folder and its entry in git's worktree list. Other worktrees are not pruned. */
export async function removeWorktree(repo: UserRepository, path: string): Promise<void> {
  await repo.machine.remove(path);
  await repo.withLock(async () => {
    const isListed = (await listWorktrees(repo)).some((worktree) => worktree.path === path);
    if (isListed) await repo.repository.run(['worktree', 'remove', '--force', '--force', path]);
  });
}

/**
 * Deletes a worktree's branch, unless it is checked out elsewhere or, without `force`, has commits that no other ref
 * reaches. Returns whether the branch was kept.
 */
export function removeBranch(
  repo: UserRepository,
  branch: string,
  { force, knownCommits }: { force: boolean; knownCommits: string[] },
): Promise<boolean> {
  return repo.withLock(async () => {
    const ref = `refs/heads/${branch}`;
    const tip = await readRef(repo.repository, ref);
    if (tip === undefined) return false;
    if ((await listWorktrees(repo)).some((worktree) => worktree.branch === branch)) return true;
    if (!force && (await hasUniqueCommits(repo, tip, branch, knownCommits))) return true;
    await repo.repository.run(['update-ref', '-d', ref, tip]);
    return false;
  });
}

export function unsavedWork(path: string, problem: string, hint: string): LaunchFailure {
  return new LaunchFailure('UNSAVED_WORK', `${path} ${problem}.`, { hint });
}
