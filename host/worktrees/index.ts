// slipway/worktrees: the worktree executor's operations, with no Temporal and no state but git's own.
import { LaunchFailure, type FailureCode } from '../../contract/failure.ts';
import { quoted } from '../../contract/text.ts';
import { localMachine } from '../../system/local-machine.ts';
import { createGit, type GitTools } from '../git/git.ts';
import * as inspect from '../git/inspect.ts';
import { withIsolatedCheckout } from '../git/isolated-checkout.ts';
import { PATCH } from '../git/working-tree.ts';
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

export { LaunchFailure } from '../../contract/failure.ts';
export { defaultIncludes, type Copied } from './includes.ts';
export { branch, dir, slug };

export interface Worktree {
  slug: string;
  path: string;
  head: string;
  /** Absent on a detached HEAD. */
  branch?: string;
}

export interface CreateOptions {
  /** The branch, tag or commit to start from. Default: the checkout's HEAD. */
  base?: string;
  /** Start from a private commit of the checkout's uncommitted work. Default: false, and that work gets a warning. */
  dirty?: boolean;
  /** Make no branch. Default: false. */
  detach?: boolean;
}

export type Created = Worktree & { reused: boolean; warnings: string[] };

/** Makes the worktree `name` in `repo`. It fails, and changes nothing, where that slug is in use. */
export async function create(repo: string, name: string, options: CreateOptions = {}): Promise<Created> {
  const opened = await open(repo, 'PROVISION_FAILED');
  return make(opened, name, options, () => requireFreeName(opened, name, !options.detach));
}

/** Reuses the folder where git lists it as this worktree. One that was deleted is made again, on its branch where that stands. */
export async function createOrReuse(repo: string, name: string, options: CreateOptions = {}): Promise<Created> {
  const opened = await open(repo, 'PROVISION_FAILED');
  const known = (await listSlipwayWorktrees(opened)).find((worktree) => worktree.slug === slug(name));
  if (known && !known.isMissing) return { ...publicPart(known), reused: true, warnings: [] };
  await requireNoLeftover(opened, name);
  if (known) await removeWorktree(opened, known.path);
  // Only git's note of it knew where a detached HEAD stood.
  const again = known && known.branch === undefined ? { base: known.head, detach: true } : options;
  return make(opened, name, again, () => requireNoLeftover(opened, name));
}

/** Slipway's own worktrees of `repo`. `isMissing` marks one whose folder was deleted. */
export async function list(repo: string): Promise<(Worktree & { isMissing: boolean })[]> {
  const own = await listSlipwayWorktrees(await open(repo));
  return own.map((listed) => ({ ...publicPart(listed), isMissing: listed.isMissing }));
}

/** Copies `repo`'s ignored files that match, with their modes, into the worktree at `path`. */
export async function copyIncludes(repo: string, path: string, patterns?: readonly string[]): Promise<includes.Copied> {
  const opened = await open(repo);
  return includes.copyIncludes(opened, (await openRepository(opened, path)).path, patterns);
}

/** Whether the worktree at `path` has staged, unstaged or untracked files. */
export async function hasChanges(path: string): Promise<boolean> {
  const opened = await open(path);
  return inspect.hasChanges(opened, opened.path);
}

/** A patch of the worktree at `path` against its HEAD, with its untracked files. Empty exactly when it has no changes. */
export async function diff(path: string): Promise<string> {
  const opened = await open(path);
  return withIsolatedCheckout(opened, opened.path, async (view) => {
    const { tree, nested } = await inspect.findUncommitted(opened, opened.path, view);
    const patch = tree === undefined ? '' : `${await view.repository.run([...PATCH, view.head, tree])}\n`;
    return nested.map((folder) => `# Not shown: the work in the repository ${quoted(folder)}\n`).join('') + patch;
  });
}

/** Removes a worktree and its branch. Without `force` it refuses uncommitted work, and keeps a branch with commits of its own. */
export async function remove(repo: string, name: string, { force = false } = {}): Promise<{ branchKept: boolean }> {
  const opened = await open(repo, 'CLEANUP_FAILED');
  const path = dir(opened.path, name);
  const known = (await listSlipwayWorktrees(opened)).find((worktree) => worktree.path === path);
  if (!known || (known.isMissing && !force)) await requireNoLeftover(opened, name);
  if (known && !force) {
    const isDirty = !known.isMissing && (await inspect.hasChanges(opened, path));
    const problem = isDirty ? 'has uncommitted work' : await findWorktreeRemovalBlocker(opened, path, []);
    if (problem !== undefined)
      throw unsavedWork(path, problem, 'Commit the work to a branch, or discard it with `force`.');
  }
  await removeWorktree(opened, path);
  return { branchKept: await removeBranch(opened, branch(name), { force, knownCommits: [] }) };
}

async function make(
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
  const own = detach ? undefined : branch(name);
  const start = base === undefined ? await headOf(repo) : await commitOf(repo, base);
  const warnings: string[] = [];
  const head = await repo.withLock(async () => {
    await check();
    const { commit, warnings: more } = dirty ? await commitUncommitted(repo) : { commit: start, warnings: [] };
    warnings.push(...more);
    return addWorktree(repo, path, commit, own);
  });
  await checkOutFiles(repo, path);
  if (!dirty && (await inspect.hasUncommittedWork(repo, repo.path))) warnings.push(uncommittedWarning(repo));
  return { slug: slug(name), path, head, branch: own, reused: false, warnings };
}

async function commitOf({ repository, path }: UserRepository, base: string): Promise<string> {
  const commit = await repository.tryRun(['rev-parse', '--verify', '--quiet', '--end-of-options', `${base}^{commit}`]);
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

function publicPart({ slug: name, path, head, branch: onBranch }: Worktree): Worktree {
  return { slug: name, path, head, branch: onBranch };
}
