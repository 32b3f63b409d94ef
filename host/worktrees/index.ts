// slipway/worktrees: the worktree executor's operations, with no Temporal and no state but git's own.
import { LaunchFailure } from '../../contract/failure.ts';
import type { FailureCode } from '../../contract/failure-codes.ts';
import { quoted } from '../../contract/text.ts';
import { localMachine } from '../../system/local-machine.ts';
import { PATCH_ARGS } from '../git/diff.ts';
import { createGit, type GitTools } from '../git/git.ts';
import * as inspect from '../git/inspect.ts';
import { withIsolatedCheckout } from '../git/isolated-checkout.ts';
import {
  addWorktree,
  checkOutFiles,
  commitUncommitted,
  requireFreeName,
  requireNoLeftover,
  uncommittedWarning,
} from './add.ts';
import * as includes from './includes.ts';
import { branch, dir, slug } from './names.ts';
import { findWorktreeRemovalBlocker, removeBranch, removeWorktree, unsavedWork } from './remove.ts';
import { headOf, listSlipwayWorktrees, openRepository, type UserRepository } from './repository.ts';

/** The error that these functions throw for an expected failure. Its `code` says which. */
export { LaunchFailure } from '../../contract/failure.ts';
export { defaultIncludes, type Copied } from './includes.ts';
export { branch, dir, slug };

/** A git worktree under a repository's `.slipway/worktrees`. */
export interface Worktree {
  /** The worktree's name, as `slug` converts it. */
  slug: string;
  /** The absolute path of the worktree's folder. */
  path: string;
  /** The commit at the worktree's HEAD. */
  head: string;
  /** The branch that is checked out. Absent on a detached HEAD. */
  branch?: string;
}

/** The options of `create` and `createOrReuse`. */
export interface CreateOptions {
  /**
   * The branch, tag or commit to start from. It cannot be combined with `dirty`.
   * @default The checkout's HEAD
   */
  base?: string;
  /**
   * Starts from a commit of the checkout's uncommitted work, and leaves the checkout unchanged. If false, any
   * uncommitted work is left out, with a warning.
   * @default false
   */
  dirty?: boolean;
  /**
   * Leaves HEAD detached, instead of creating the branch `slipway/<slug>`.
   * @default false
   */
  detach?: boolean;
}

/** The result of `create` and `createOrReuse`. */
export type Created = Worktree & {
  /** Whether the worktree already existed, and was left as it was. */
  reused: boolean;
  /** Describes any work in the checkout that the worktree does not have. */
  warnings: string[];
};

/** Creates the worktree `name` in `repo`. Fails, and changes nothing, if its slug or its branch is in use. */
export async function create(repo: string, name: string, options: CreateOptions = {}): Promise<Created> {
  const opened = await open(repo, 'PROVISION_FAILED');
  return createWorktree(opened, name, options, () => requireFreeName(opened, name, !options.detach));
}

/**
 * Returns the worktree `name` if git lists it and its folder exists, and otherwise creates it. A worktree whose folder
 * was deleted is recreated on its branch, if that branch still exists.
 */
export async function createOrReuse(repo: string, name: string, options: CreateOptions = {}): Promise<Created> {
  const opened = await open(repo, 'PROVISION_FAILED');
  const existing = (await listSlipwayWorktrees(opened)).find((worktree) => worktree.slug === slug(name));
  if (existing && !existing.isMissing) return { ...toWorktree(existing), reused: true, warnings: [] };
  await requireNoLeftover(opened, dir(opened.path, name));
  if (existing) await removeWorktree(opened, existing.path);
  // A detached HEAD was recorded only in the worktree entry that was just removed, so pass its commit as the base.
  const createOptions = existing && existing.branch === undefined ? { base: existing.head, detach: true } : options;
  return createWorktree(opened, name, createOptions, () => requireNoLeftover(opened, dir(opened.path, name)));
}

/** Lists the worktrees under `repo`'s `.slipway/worktrees`. `isMissing` is true if a worktree's folder was deleted. */
export async function list(repo: string): Promise<(Worktree & { isMissing: boolean })[]> {
  const worktrees = await listSlipwayWorktrees(await open(repo));
  return worktrees.map((listed) => ({ ...toWorktree(listed), isMissing: listed.isMissing }));
}

/**
 * Copies ignored files from `repo` into the worktree at `path`, and keeps their modes. A file is copied if it matches
 * one of `patterns`, or a line of `repo`'s `.worktreeinclude`.
 * @param patterns Patterns in gitignore syntax. The default is `defaultIncludes`.
 */
export async function copyIncludes(repo: string, path: string, patterns?: readonly string[]): Promise<includes.Copied> {
  const opened = await open(repo);
  return includes.copyIncludes(opened, (await openRepository(opened, path)).path, patterns);
}

/** Whether the worktree at `path` has staged, unstaged or untracked files. */
export async function hasChanges(path: string): Promise<boolean> {
  const opened = await open(path);
  return inspect.hasChanges(opened, opened.path);
}

/**
 * The changes of the worktree at `path` since its HEAD, including untracked files, as a patch. It is empty exactly when
 * the worktree has no changes.
 */
export async function diff(path: string): Promise<string> {
  const opened = await open(path);
  return withIsolatedCheckout(opened, opened.path, async (isolated) => {
    const { tree, nested } = await inspect.findUncommitted(opened, opened.path, isolated);
    const patch = tree === undefined ? '' : `${await isolated.repository.run([...PATCH_ARGS, isolated.head, tree])}\n`;
    return nested.map((folder) => `# Not shown: the work in the repository ${quoted(folder)}\n`).join('') + patch;
  });
}

/**
 * Removes the worktree `name` and its branch. `branchKept` is true if the branch was not deleted, because it is checked
 * out elsewhere or, without `force`, has commits that no other ref reaches.
 */
export async function remove(
  repo: string,
  name: string,
  {
    force = false,
  }: {
    /**
     * Removes the worktree even if it is locked, or has uncommitted work or commits that no other ref reaches.
     * Without it, a lock, uncommitted work or such commits on a detached HEAD fail with `UNSAVED_WORK`.
     * @default false
     */
    force?: boolean;
  } = {},
): Promise<{ branchKept: boolean }> {
  const opened = await open(repo, 'CLEANUP_FAILED');
  const path = dir(opened.path, name);
  const existing = (await listSlipwayWorktrees(opened)).find((worktree) => worktree.path === path);
  if (!existing || (existing.isMissing && !force)) await requireNoLeftover(opened, dir(opened.path, name));
  if (existing && !force) {
    const isDirty = !existing.isMissing && (await inspect.hasChanges(opened, path));
    const problem = isDirty ? 'has uncommitted work' : await findWorktreeRemovalBlocker(opened, path, []);
    if (problem !== undefined)
      throw unsavedWork(path, problem, 'Commit the work to a branch, or discard it with `force`.');
  }
  await removeWorktree(opened, path);
  return { branchKept: await removeBranch(opened, branch(name), { force, knownCommits: [] }) };
}

async function createWorktree(
  repo: UserRepository,
  name: string,
  { base, dirty, detach }: CreateOptions,
  check: () => Promise<void>,
) {
  if (dirty && base !== undefined)
    throw new LaunchFailure('INVALID_REQUEST', 'dirty: starts from the checkout, so it takes no base.', {
      field: 'dirty',
    });
  const path = dir(repo.path, name);
  const branchName = detach ? undefined : branch(name);
  const start = base === undefined ? await headOf(repo) : await resolveBase(repo, base);
  const warnings: string[] = [];
  const head = await repo.withLock(async () => {
    await check();
    const { commit, warnings: commitWarnings } = dirty
      ? await commitUncommitted(repo)
      : { commit: start, warnings: [] };
    warnings.push(...commitWarnings);
    return addWorktree(repo, path, commit, branchName);
  });
  await checkOutFiles(repo, path);
  if (!dirty && (await inspect.hasUncommittedWork(repo, repo.path))) warnings.push(uncommittedWarning(repo));
  return { slug: slug(name), path, head, branch: branchName, reused: false, warnings };
}

async function resolveBase({ repository, path }: UserRepository, base: string): Promise<string> {
  const commit = await repository.runIgnoringFailure([
    'rev-parse',
    '--verify',
    '--quiet',
    '--end-of-options',
    `${base}^{commit}`,
  ]);
  if (commit !== undefined) return commit;
  throw new LaunchFailure('BASE_NOT_FOUND', `${path} has no branch, tag or commit ${quoted(base)}.`, {
    hint: 'Check the name, or fetch it first.',
  });
}

function open(repo: string, defaultErrorCode: FailureCode = 'INTERNAL_ERROR'): Promise<UserRepository> {
  const machine = localMachine(process.env);
  const tools: GitTools = { machine, git: createGit(machine, { defaultErrorCode }) };
  return openRepository(tools, repo);
}

function toWorktree({ slug: name, path, head, branch: onBranch }: Worktree): Worktree {
  return { slug: name, path, head, branch: onBranch };
}
