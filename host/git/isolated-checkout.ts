import { join } from 'node:path';
import { findShadowedPaths, ignoresCase } from './case-collisions.ts';
import { gitFoldersOf } from './folders.ts';
import type { GitTools, Repository } from './git.ts';
import { lfsFilter } from './lfs.ts';
import { writeAlternates } from './objects.ts';
import { splitZ } from './paths.ts';
import { initRepository } from './repository.ts';
import { writeWorkingTree } from './working-tree.ts';

/** A checkout's working tree, paired with a separate git directory that Slipway controls. */
export interface IsolatedCheckout {
  /** Reads the checkout's files and objects, and has a copy of its index. */
  repository: Repository;
  gitDir: string;
  head: string;
  /** Writes the working files as a tree. See `writeWorkingTree`. */
  writeTree: () => ReturnType<typeof writeWorkingTree>;
}

/** Creates a bare repository that reads objects from `alternates`. `anyObject` selects the hash algorithm. */
export async function initWithAlternates(
  { git, machine }: GitTools,
  gitDir: string,
  alternates: string[],
  anyObject: string,
) {
  await initRepository(git, gitDir, anyObject, { isBare: true });
  await writeAlternates(machine, gitDir, alternates);
}

/**
 * Makes `gitDir` a separate git directory for a checkout. It takes none of the checkout's locks and has none of its
 * configuration, so no hook, filter or other program that an agent configured can run. If `gitDir` is a repository
 * already, it must read the checkout's objects.
 */
export async function isolateInto(tools: GitTools, checkout: string, gitDir: string): Promise<IsolatedCheckout> {
  const { git, machine } = tools;
  const folders = await gitFoldersOf(machine, checkout);
  if (!folders) throw new Error(`${checkout} is not a git checkout.`);
  const head = await git.workTree(checkout).run(['rev-parse', '--verify', 'HEAD']);
  if (!(await machine.kindOf(join(gitDir, 'objects')))) await initWithAlternates(tools, gitDir, [folders.common], head);

  const indexes = ((await machine.list(folders.gitDir)) ?? []).filter((name) =>
    /^(?:index|sharedindex\..*)$/.test(name),
  );
  const copies = [...indexes.map((name) => [folders.gitDir, name] as const), [folders.common, 'info/exclude'] as const];
  for (const [from, name] of copies) {
    if ((await machine.kindOf(join(from, name))) === 'file') await machine.copy(join(from, name), join(gitDir, name));
  }
  const repository = await reopenIsolatedCheckout(tools, checkout, gitDir);
  await clearIndexFlags(tools, repository, checkout);
  const writeTree = async () =>
    writeWorkingTree(
      tools,
      { repository, workTree: checkout },
      { exclude: await findShadowedPaths(machine, checkout, repository) },
    );
  return { repository, gitDir, head, writeTree };
}

/** Opens a git directory that `isolateInto` has already set up. */
export async function reopenIsolatedCheckout(
  { git, machine }: GitTools,
  checkout: string,
  gitDir: string,
): Promise<Repository> {
  const config = { ...(await lfsFilter(machine)), ...(await git.userConfig(checkout)) };
  const ignoreCase = String(await ignoresCase(machine, checkout));
  return git.at({ gitDir, workTree: checkout, config: { ...config, 'core.ignoreCase': ignoreCase } });
}

/** Runs `use` on an isolated checkout with a temporary git directory, which is removed afterwards. */
export async function withIsolatedCheckout<T>(
  tools: GitTools,
  checkout: string,
  use: (isolated: IsolatedCheckout) => Promise<T>,
): Promise<T> {
  const gitDir = await tools.machine.makeTemporaryFolder();
  try {
    return await use(await isolateInto(tools, checkout, gitDir));
  } finally {
    await tools.machine.remove(gitDir);
  }
}

/**
 * Clears the index's assume-unchanged and skip-worktree bits, which would hide edits. Files that a sparse checkout
 * leaves out keep their skip-worktree bit.
 */
async function clearIndexFlags({ machine }: GitTools, repository: Repository, checkout: string): Promise<void> {
  const entries = splitZ(await repository.run(['ls-files', '-z', '-v']));
  const assumed = entries.filter((entry) => /^[a-z]/.test(entry)).map((entry) => entry.slice(2));
  const skipped = [];
  for (const entry of entries)
    if (/^s/i.test(entry) && (await machine.kindOf(join(checkout, entry.slice(2))))) skipped.push(entry.slice(2));
  for (const [flag, paths] of [
    ['--no-assume-unchanged', assumed],
    ['--no-skip-worktree', skipped],
  ] as const) {
    if (paths.length > 0)
      await repository.run(['update-index', flag, '-z', '--stdin'], { input: `${paths.join('\0')}\0` });
  }
}
