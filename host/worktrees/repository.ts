import { basename, dirname, join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import { withFileLock } from '../../system/lock.ts';
import { waitingFor, type Waiter } from '../../system/waits.ts';
import { gitFoldersOf } from '../git/folders.ts';
import type { GitTools, Repository } from '../git/git.ts';
import type { RepositoryOnMachine } from '../git/transfer.ts';
import { worktreesFolder } from './names.ts';

/** The user's own checkout. */
export interface UserRepository extends GitTools {
  /** The checkout's path with symbolic links resolved, as git lists it. */
  path: string;
  /** The git directory that its worktrees share. */
  common: string;
  repository: Repository;
  /** Serialises `work` across processes. Git fails on a half-added worktree, and on two writers of one ref. */
  withLock<T>(work: () => Promise<T>): Promise<T>;
}

export interface ListedWorktree {
  path: string;
  head: string;
  /** Absent on a detached HEAD. */
  branch?: string;
  /** Whether its folder was deleted. */
  isMissing: boolean;
  /** Why it is locked, if it is. */
  lock?: string;
}

export async function openRepository(tools: GitTools & Waiter, folder: string): Promise<UserRepository> {
  const { git, machine, maxChangedSize } = tools;
  const path = await machine.realPath(folder);
  const folders = path === undefined ? undefined : await gitFoldersOf(machine, path);
  if (path === undefined || !folders) {
    const problem = path === undefined ? 'does not exist' : 'is not the top of a git checkout';
    throw new LaunchFailure('NOT_A_REPOSITORY', `${folder} ${problem}.`, { hint: 'Give the folder that holds .git.' });
  }
  const { common } = folders;
  return {
    git,
    machine,
    maxChangedSize,
    path,
    common,
    repository: git.workTree(path),
    withLock: (work) =>
      withFileLock(join(common, 'slipway-lock'), work, waitingFor(`the lock of the checkout ${path}`, tools)),
  };
}

export function objectStoreOf({ machine, common, repository }: UserRepository): RepositoryOnMachine {
  return { machine, gitDir: common, repository };
}

export async function headOf({ repository, path }: UserRepository): Promise<string> {
  const head = await repository.tryRun(['rev-parse', '--verify', '--quiet', 'HEAD^{commit}']);
  if (head !== undefined) return head;
  throw new LaunchFailure('EMPTY_REPOSITORY', `${path} has no commit on its current branch.`, {
    hint: 'Make a first commit.',
  });
}

export async function currentBranch({ repository }: Pick<UserRepository, 'repository'>): Promise<string | undefined> {
  return (await repository.tryRun(['symbolic-ref', '--quiet', 'HEAD']))?.replace(/^refs\/heads\//, '');
}

/** Every worktree that git knows, the main one first. */
export async function listWorktrees({ repository, machine }: UserRepository): Promise<ListedWorktree[]> {
  const entries = (await repository.run(['worktree', 'list', '--porcelain', '-z'])).split('\0\0').filter(Boolean);
  return Promise.all(
    entries.map(async (entry) => {
      const field = (name: string) => new RegExp(`(?:^|\0)${name}(?: |(?=\0|$))([^\0]*)`).exec(entry)?.[1];
      const path = field('worktree') ?? '';
      const isMissing = (await machine.kindOf(join(path, '.git'))) === undefined;
      return {
        path,
        head: field('HEAD') ?? '',
        branch: field('branch')?.replace(/^refs\/heads\//, ''),
        isMissing,
        lock: field('locked'),
      };
    }),
  );
}

/** The worktrees under `.slipway/worktrees`. */
export async function listSlipwayWorktrees(repo: UserRepository): Promise<(ListedWorktree & { slug: string })[]> {
  const worktrees = (await listWorktrees(repo)).filter(({ path }) => dirname(path) === worktreesFolder(repo.path));
  return worktrees.map((listed) => ({ slug: basename(listed.path), ...listed }));
}
