import { join } from 'node:path';
import { GitFailure } from './failure.ts';
import { gitFoldersOf } from './folders.ts';
import type { GitTools } from './git.ts';
import { withIsolatedCheckout, type IsolatedCheckout } from './isolated-checkout.ts';
import { listGitlinks, writeWorkingTree } from './working-tree.ts';

/** What a checkout holds beyond its HEAD. */
export interface Uncommitted {
  /** The working files; or the index, where only that differs from HEAD. Undefined when neither does. */
  tree: string | undefined;
  /** Nested repositories, and submodules with work of their own. No tree holds their files. */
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

/** Counts staged, unstaged and untracked files. It runs nothing that the checkout's configuration names. */
export function hasChanges(tools: GitTools, checkout: string): Promise<boolean> {
  return withIsolatedCheckout(tools, checkout, async (view) => {
    const { tree, nested } = await findUncommitted(tools, checkout, view);
    return tree !== undefined || nested.length > 0;
  });
}

/** For a person's own checkout, whose filters may run. That is quicker, as nothing has to be hashed. */
export async function hasUncommittedWork({ git }: GitTools, checkout: string): Promise<boolean> {
  const config = await git.userConfig(checkout);
  return Boolean(
    await git.workTree(checkout).tryRun(['status', '--porcelain', '--untracked-files=normal'], { config }),
  );
}

/** The submodules that are no longer just their commit. */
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
    // What git cannot read may hold work.
    if (error instanceof GitFailure) return true;
    throw error;
  });
}
