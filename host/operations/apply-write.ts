import { join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import type { Snapshot } from '../../contract/result.ts';
import { firstFew, quoted } from '../../contract/text.ts';
import type { Machine } from '../../system/machine.ts';
import { GitFailure } from '../git/failure.ts';
import { findFilteredPaths } from '../git/filters.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { isAncestor, readRefs, type Repository } from '../git/git.ts';
import { reopenIsolatedCheckout } from '../git/isolated-checkout.ts';
import { lfsFilter, newLfsObjects } from '../git/lfs.ts';
import { packInto } from '../git/objects.ts';
import { transferLfsFiles, type GitDirOnMachine } from '../git/transfer.ts';
import { listWorktrees, type UserRepository } from '../worktrees/repository.ts';
import { applyFailed, type ApplyPlan } from './apply-plan.ts';

/** A planned apply that changes something. `gitDir` has its objects. */
export type Change = Required<Pick<ApplyPlan, 'from' | 'to'>> &
  Pick<ApplyPlan, 'branch'> & { launchId: string; gitDir: string };

/** The files and folders that show that a merge, cherry-pick, revert or rebase is in progress. */
const IN_PROGRESS = ['MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REVERT_HEAD', 'rebase-merge', 'rebase-apply'];
/** Enough for the failure message, which lists only the first few. */
const MAX_OBSTACLES = 10;

/** The checkout whose files the apply must update, if there is one. Fails if a file of the user's is in the way. */
export async function findCheckoutToUpdate(
  repo: UserRepository,
  { launchId, branch }: Change,
  files: Snapshot['files'],
  workspace: string,
): Promise<string | undefined> {
  const path = branch === undefined ? repo.path : await findWorktreeOn(repo, branch);
  const filtered = await findFilteredPaths(repo.git.workTree(path ?? repo.path), () =>
    files.flatMap((file) => (file.status === 'deleted' ? [] : [file.path])),
  );
  if (filtered.length > 0) {
    const problem = `A filter of the checkout manages ${firstFew(filtered)}, and a snapshot holds files as they are on disk.`;
    throw applyFailed(problem, `Copy the work by hand, from ${workspace}.`);
  }
  const obstacles = path === undefined ? [] : await findObstacles(repo.machine, path, files);
  if (obstacles.length > 0) throw workInTheWay(launchId, path ?? repo.path, firstFew(obstacles));
  return path;
}

/** Existing files at paths that the change adds, unless it also deletes them. Git would silently overwrite ignored ones. */
async function findObstacles(machine: Machine, root: string, files: Snapshot['files']): Promise<string[]> {
  const deleted = new Set(files.flatMap(({ path, status }) => (status === 'deleted' ? [path.toLowerCase()] : [])));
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
  for (const { path, status } of files) if (status === 'added') await visit('.', path.split('/'));
  return [...found];
}

/** Updates the files of `checkout`, if there is one, and then the branch. After a crash, it continues where it stopped. */
export async function writeChange(
  repo: UserRepository,
  store: GitDirOnMachine,
  change: Change,
  checkout: string | undefined,
): Promise<void> {
  const { git, machine } = repo;
  const { launchId, branch, from, to, gitDir } = change;
  const scratch = git.bare(gitDir);
  // A snapshot holds LFS pointers, and the store holds their objects.
  if (await machine.kindOf(join(store.gitDir, 'lfs/objects')))
    await transferLfsFiles(store, { machine, gitDir: repo.common }, await newLfsObjects(scratch, from, to));
  const lfs = {
    ...(await lfsFilter(machine)),
    'lfs.storage': join(repo.common, 'lfs'),
    'lfs.skipdownloaderrors': 'true',
  };
  if (branch === undefined) {
    const repository = await reopenIsolatedCheckout(repo, repo.path, gitDir);
    await switchFiles(repository, [from, to], { launchId, path: repo.path, config: lfs });
    return;
  }

  const ref = `refs/heads/${branch}`;
  const tip = (await readRefs(repo.repository, [ref])).get(ref) ?? '';
  if (tip !== from) {
    if (await isAncestor(repo.repository, to, tip)) return;
    throw applyFailed(`The branch ${quoted(branch)} moved while the work was being checked.`, 'Apply it again.');
  }
  await packInto(scratch, repo.common, [to, `^${from}`]);
  const switchCheckout = async (trees: string[]) => {
    if (checkout === undefined) return;
    const config = { ...lfs, ...(await git.userConfig(checkout)) };
    await switchFiles(git.workTree(checkout), trees, { launchId, path: checkout, config });
  };
  await switchCheckout([from, to]);
  try {
    await git.workTree(checkout ?? repo.path).run(['update-ref', '-m', `slipway apply: ${launchId}`, ref, to, from]);
  } catch (error) {
    await switchCheckout([to, from]);
    throw error;
  }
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

/** Switches the working files from one tree to another. Like `git switch`, it changes none if one has local changes. */
async function switchFiles(
  repository: Repository,
  trees: string[],
  { launchId, path, config }: { launchId: string; path: string; config: Record<string, string> },
): Promise<void> {
  try {
    await repository.runWithStatus(['update-index', '-q', '--ignore-submodules', '--refresh'], { config });
    await repository.run(['read-tree', '-m', '-u', ...trees], { config });
  } catch (error) {
    const output = error instanceof GitFailure ? (error.output ?? '') : '';
    const name = /(?:Entry|file|Updating) '(.*)' (?:not uptodate|would)/.exec(output)?.[1];
    throw name === undefined ? error : workInTheWay(launchId, path, name);
  }
}

function workInTheWay(id: string, path: string, names: string): LaunchFailure {
  return new LaunchFailure(
    'APPLY_CONFLICT',
    `${path} has uncommitted work in the way: ${names}. Nothing was changed.`,
    {
      hint: `Commit it or move it away, or merge into it with \`slipway apply ${id} --uncommitted\`. The launch's work stays in its snapshot.`,
    },
  );
}
