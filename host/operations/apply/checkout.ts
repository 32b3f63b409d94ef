import { join } from 'node:path';
import { firstFew } from '../../../contract/text.ts';
import type { Machine } from '../../../system/machine.ts';
import type { DiffEntry } from '../../git/diff.ts';
import { gitFoldersOf } from '../../git/folders.ts';
import { fromBytes } from '../../git/paths.ts';
import { listWorktrees, type UserRepository } from '../../worktrees/repository.ts';
import { applyFailed, uncommittedWorkFailure } from './failures.ts';

/** The files and folders that show that a merge, cherry-pick, revert or rebase is in progress. */
const IN_PROGRESS = ['MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REVERT_HEAD', 'rebase-merge', 'rebase-apply'];
/** Enough for the failure message, which lists only the first few. */
const MAX_OBSTACLES = 10;

/** The checkout whose files an apply updates. There is none for a branch that is not checked out. */
export async function findCheckoutOf(repo: UserRepository, branch: string | undefined): Promise<string | undefined> {
  return branch === undefined ? repo.path : findWorktreeOn(repo, branch);
}

/** Fails if the change would overwrite an untracked file. Git would silently overwrite an ignored one. */
export async function requireNoObstacles(machine: Machine, checkout: string, launchId: string, changes: DiffEntry[]) {
  const obstacles = await findObstacles(machine, checkout, changes);
  if (obstacles.length > 0) throw uncommittedWorkFailure(launchId, checkout, firstFew(obstacles));
}

/** Existing files at paths that the change adds, unless it also deletes them. */
async function findObstacles(machine: Machine, root: string, changes: DiffEntry[]): Promise<string[]> {
  const withStatus = (wanted: string) =>
    changes.flatMap(({ path, status }) => (status === wanted ? [fromBytes(path)] : []));
  const deleted = new Set(withStatus('D').map((path) => path.toLowerCase()));
  const found = new Set<string>();
  const visit = async (path: string, below: string[]): Promise<void> => {
    const kind = await machine.kindOf(join(root, path));
    if (kind === undefined || found.size > MAX_OBSTACLES) return;
    if (kind !== 'folder') {
      if (!deleted.has(path.toLowerCase())) found.add(path);
      return;
    }
    const [next, ...rest] = below;
    const names = next === undefined ? ((await machine.list(join(root, path))) ?? []) : [next];
    for (const name of names) await visit(join(path, name), rest);
  };
  for (const path of withStatus('A')) await visit('.', path.split('/'));
  return [...found];
}

/** The worktree that has this branch checked out, if any. Fails if a merge or a rebase is in progress there. */
async function findWorktreeOn(repo: UserRepository, branch: string): Promise<string | undefined> {
  let found;
  for (const { path, branch: current, isMissing } of await repo.withLock(() => listWorktrees(repo))) {
    const gitDir = isMissing ? undefined : (await gitFoldersOf(repo.machine, path))?.gitDir;
    if (gitDir === undefined) continue;
    const inProgress = ((await repo.machine.list(gitDir)) ?? []).find((name) => IN_PROGRESS.includes(name));
    // During a rebase HEAD is detached, and this file names the branch.
    const rebased = inProgress && (await repo.machine.read(join(gitDir, inProgress, 'head-name')))?.trim();
    if (current !== branch && rebased !== `refs/heads/${branch}`) continue;
    if (inProgress) {
      const problem = `${path} is in the middle of a merge, rebase, revert or cherry-pick.`;
      throw applyFailed(problem, 'Finish or abort that first.');
    }
    found = path;
  }
  return found;
}
