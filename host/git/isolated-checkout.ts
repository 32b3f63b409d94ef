import { join } from 'node:path';
import { gitFoldersOf } from './folders.ts';
import { objectFormatOf, splitZ, type GitTools, type Repository } from './git.ts';
import { lfsFilter } from './lfs.ts';
import { writeAlternates } from './objects.ts';

/** A checkout, seen through a git directory of Slipway's own. */
export interface IsolatedCheckout {
  /** Reads the checkout's files and objects, and has a copy of its index. */
  repository: Repository;
  gitDir: string;
  head: string;
}

/** Makes an empty git directory that reads other repositories' objects, and writes only its own. */
export async function initWithAlternates(
  { git, machine }: GitTools,
  gitDir: string,
  alternates: string[],
  anyObject: string,
) {
  await git.standalone.run(['init', '--quiet', '--bare', '--template=', objectFormatOf(anyObject), gitDir]);
  await writeAlternates(machine, gitDir, alternates);
}

/**
 * A view takes none of the checkout's locks, and has none of its configuration: no hook, filter or other program that
 * an agent could have put there runs. `lenders` are further repositories whose objects it reads.
 */
export async function createIsolatedCheckout(
  tools: GitTools,
  checkout: string,
  gitDir: string,
  alternates: string[] = [],
): Promise<IsolatedCheckout> {
  const { git, machine } = tools;
  const folders = await gitFoldersOf(machine, checkout);
  if (!folders) throw new Error(`${checkout} is not a git checkout.`);
  const head = await git.workTree(checkout).run(['rev-parse', '--verify', 'HEAD']);
  await initWithAlternates(tools, gitDir, [folders.common, ...alternates], head);

  const indexes = ((await machine.list(folders.own)) ?? []).filter((name) => /^(?:index|sharedindex\..*)$/.test(name));
  const copies = [...indexes.map((name) => [folders.own, name] as const), [folders.common, 'info/exclude'] as const];
  for (const [from, name] of copies) {
    if ((await machine.kindOf(join(from, name))) === 'file') await machine.copy(join(from, name), join(gitDir, name));
  }
  const repository = await reopenIsolatedCheckout(tools, checkout, gitDir);
  await uncoverEdits(tools, repository, checkout);
  return { repository, gitDir, head };
}

export async function reopenIsolatedCheckout(
  { git, machine }: GitTools,
  checkout: string,
  gitDir: string,
): Promise<Repository> {
  const config = { ...(await lfsFilter(machine)), ...(await git.userConfig(checkout)) };
  return git.at({ gitDir, workTree: checkout, config });
}

export async function withIsolatedCheckout<T>(
  tools: GitTools,
  checkout: string,
  use: (view: IsolatedCheckout) => Promise<T>,
): Promise<T> {
  const gitDir = await tools.machine.makeTemporaryFolder();
  try {
    return await use(await createIsolatedCheckout(tools, checkout, gitDir));
  } finally {
    await tools.machine.remove(gitDir);
  }
}

/** An index can mark a file as one not to look at, which would hide its edits. Absent files of a sparse checkout stay so. */
async function uncoverEdits({ machine }: GitTools, repository: Repository, checkout: string): Promise<void> {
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
