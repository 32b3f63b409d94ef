import { join } from 'node:path';
import { GitFailure } from './failure.ts';
import { gitFoldersOf } from './folders.ts';
import { treeOf, type GitTools } from './git.ts';
import { withIsolatedCheckout, type IsolatedCheckout } from './isolated-checkout.ts';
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
  const staged = await repository.tryRun(['write-tree']);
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

/** Like `hasChanges`, for the user's own checkout, whose filters may run. It is faster, since it hashes nothing. */
export async function hasUncommittedWork({ git }: GitTools, checkout: string): Promise<boolean> {
  const config = await git.userConfig(checkout);
  return Boolean(
    await git.workTree(checkout).tryRun(['status', '--porcelain', '--untracked-files=normal'], { config }),
  );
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
  const head = isRepository ? await git.workTree(folder).tryRun(['rev-parse', '--verify', 'HEAD']) : undefined;
  if (head === undefined) return { hasWork: true };
  const hasWork = await hasChanges(tools, folder).catch((error: unknown) => {
    // A submodule that git cannot read may hold work.
    if (error instanceof GitFailure) return true;
    throw error;
  });
  return { head, hasWork };
}
