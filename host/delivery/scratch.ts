import { join } from 'node:path';
import type { GitTools } from '../git/git.ts';
import { initWithAlternates } from '../git/isolated-checkout.ts';
import { addShallowCommits, readShallowCommits } from '../git/shallow.ts';
import type { RepositoryOnMachine } from '../git/transfer.ts';
import type { SnapshotStore } from '../snapshots/store.ts';

/**
 * A bare repository on the worker's host in which work is merged, checked and committed. No agent has configured it.
 */
export interface Scratch extends RepositoryOnMachine, GitTools {
  /** The git directory that holds the LFS objects of the work. */
  lfsGitDir: string;
}

/**
 * Creates a scratch repository that reads the launch's snapshots and commits, and the objects of the git directories
 * `others`. Its HEAD is the launch's verified head, so that is where git-lfs reads .lfsconfig from.
 */
export async function createScratch(tools: GitTools, store: SnapshotStore, options: ScratchOptions): Promise<Scratch> {
  const { machine } = tools;
  const { gitDir, head, others = [] } = options;
  const history = (await machine.kindOf(store.history.gitDir)) ? [store.history.gitDir] : [];
  const sources = [store.onHost.gitDir, ...history, ...others];
  await machine.remove(gitDir);
  await initWithAlternates(tools, gitDir, sources, head);
  await machine.write(join(gitDir, 'HEAD'), `${head}\n`);
  for (const source of sources) await addShallowCommits(machine, gitDir, await readShallowCommits(machine, source));
  return reopenScratch(tools, store, gitDir);
}

interface ScratchOptions {
  gitDir: string;
  head: string;
  others?: string[];
}

export function reopenScratch({ git, machine }: GitTools, store: SnapshotStore, gitDir: string): Scratch {
  return { git, machine, gitDir, repository: git.bare(gitDir), lfsGitDir: store.onHost.gitDir };
}

/** Calls `use` with a scratch repository in a temporary folder. */
export async function withScratch<T>(
  tools: GitTools,
  store: SnapshotStore,
  options: Omit<ScratchOptions, 'gitDir'>,
  use: (scratch: Scratch) => Promise<T>,
): Promise<T> {
  const folder = await tools.machine.makeTemporaryFolder();
  try {
    return await use(await createScratch(tools, store, { ...options, gitDir: join(folder, 'git') }));
  } finally {
    await tools.machine.remove(folder);
  }
}
