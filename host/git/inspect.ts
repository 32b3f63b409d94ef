import { join } from 'node:path';
import { GitFailure } from './failure.ts';
import { gitFoldersOf } from './folders.ts';
import type { GitTools } from './git.ts';
import { withIsolatedCheckout, type IsolatedCheckout } from './isolated-checkout.ts';
import { listGitlinks, writeWorkingTree } from './working-tree.ts';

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
  { repository, head }: IsolatedCheckout,
): Promise<Uncommitted> {
  const committed = await repository.run(['rev-parse', `${head}^{tree}`]);
  const staged = await repository.tryRun(['write-tree']);
  const submodules = await listGitlinks(repository);
  const { tree, nested } = await writeWorkingTree(repository);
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
export async function changedSubmodules(
  tools: GitTools,
  parent: string,
  submodules: { path: string; commit: string }[],
): Promise<string[]> {
  const changed = [];
  for (const { path, commit } of submodules) if (await isChanged(tools, join(parent, path), commit)) changed.push(path);
  return changed;
}

async function isChanged(tools: GitTools, folder: string, commit: string): Promise<boolean> {
  const { git, machine } = tools;
  if ((await machine.kindOf(folder)) !== 'folder' || (await machine.list(folder))?.length === 0) return false;
  if (!(await gitFoldersOf(machine, folder))) return true;
  if ((await git.workTree(folder).tryRun(['rev-parse', '--verify', 'HEAD'])) !== commit) return true;
  return hasChanges(tools, folder).catch((error: unknown) => {
    // A submodule that git cannot read may hold work, so it counts as changed.
    if (error instanceof GitFailure) return true;
    throw error;
  });
}
