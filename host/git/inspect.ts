import { join } from 'node:path';
import { GitFailure } from './failure.ts';
import { withoutFilters } from './filters.ts';
import { gitFoldersOf } from './folders.ts';
import type { GitTools } from './git.ts';
import { withIsolatedCheckout, type IsolatedCheckout } from './isolated-checkout.ts';
import { lfsFilter } from './lfs.ts';
import { treeOf } from './repository.ts';
import { listGitlinks } from './working-tree.ts';

/** A checkout's uncommitted work. */
export interface Uncommitted {
  /** The tree of the working files, or of the index if only that differs from HEAD. Undefined if neither does. */
  tree: string | undefined;
  /** The paths of nested repositories and of changed submodules. `tree` does not contain their files. */
  nested: string[];
}

export async function findUncommitted(
  tools: GitTools,
  checkout: string,
  isolated: IsolatedCheckout,
): Promise<Uncommitted> {
  const { repository, head } = isolated;
  const committed = await treeOf(repository, head);
  const staged = await repository.tryRun(['write-tree'], { meansNo: /: unmerged \(/ });
  const submodules = await listGitlinks(repository);
  const { tree, nested } = await isolated.writeTree();
  return {
    tree: [tree, staged].find((candidate) => candidate !== undefined && candidate !== committed),
    nested: [...nested, ...(await changedSubmodules(tools, checkout, submodules))],
  };
}

/** Whether there are staged, unstaged or untracked changes. Runs no program that the checkout's configuration names. */
export function hasChanges(tools: GitTools, checkout: string): Promise<boolean> {
  return withIsolatedCheckout(tools, checkout, async (isolated) => {
    const { tree, nested } = await findUncommitted(tools, checkout, isolated);
    return tree !== undefined || nested.length > 0;
  });
}

/** Like `hasChanges`, for a warning about the user's own checkout. It is faster, and false if git cannot tell. */
export async function hasUncommittedWork(tools: GitTools, checkout: string): Promise<boolean> {
  const git = await withoutFilters(tools.git, checkout);
  const config = { ...(await lfsFilter(tools.machine)), ...(await git.userConfig(checkout)) };
  const status = ['status', '--porcelain', '--untracked-files=normal'];
  return (
    Boolean(await git.workTree(checkout).runIgnoringFailure(status, { config })) && !(await isBare(tools, checkout))
  );
}

/** Whether a folder's `.git` is a bare repository, or leads to one. Its other contents are then no working files. */
export async function isBare({ git, machine }: GitTools, folder: string): Promise<boolean> {
  const folders = await gitFoldersOf(machine, folder);
  // The worktrees of a bare repository share its `core.bare`.
  if (!folders || folders.gitDir !== folders.common) return false;
  return (await git.bare(folders.gitDir).tryRun(['config', '--type=bool', 'core.bare'])) === 'true';
}

/** The paths of the submodules that are at another commit than the recorded one, or have uncommitted work. */
async function changedSubmodules(
  tools: GitTools,
  parent: string,
  submodules: { path: string; commit: string }[],
): Promise<string[]> {
  const changed = [];
  for (const { path, commit } of submodules) {
    const { head = commit, hasWork } = await inspectSubmodule(tools, join(parent, path));
    if (hasWork || head !== commit) changed.push(path);
  }
  return changed;
}

/** A submodule's commit, if it is checked out, and whether its folder holds anything beyond that commit. */
export async function inspectSubmodule(tools: GitTools, folder: string): Promise<{ head?: string; hasWork: boolean }> {
  const { git, machine } = tools;
  if ((await machine.kindOf(folder)) !== 'folder' || (await machine.list(folder))?.length === 0)
    return { hasWork: false };
  const isRepository = (await gitFoldersOf(machine, folder)) !== undefined;
  const head = isRepository
    ? await git.workTree(folder).runIgnoringFailure(['rev-parse', '--verify', 'HEAD'])
    : undefined;
  if (head === undefined) return { hasWork: true };
  const hasWork = await hasChanges(tools, folder).catch((error: unknown) => {
    // A submodule that git cannot read may hold work.
    if (error instanceof GitFailure) return true;
    throw error;
  });
  return { head, hasWork };
}
