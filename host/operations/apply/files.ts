import { join } from 'node:path';
import type { DiffEntry } from '../../git/diff.ts';
import { GitFailure } from '../../git/failure.ts';
import { disableFilters, findFilteredPaths, listNonLfsFilters } from '../../git/filters.ts';
import { gitFoldersOf } from '../../git/folders.ts';
import type { CallOptions, Repository } from '../../git/git.ts';
import { lfsFilter } from '../../git/lfs.ts';
import type { UserRepository } from '../../worktrees/repository.ts';
import { uncommittedWorkFailure } from './failures.ts';

/** A change of a checkout's files from one commit's tree to another's. The user's repository has both commits. */
export interface FileSwitch {
  checkout: string;
  from: string;
  to: string;
  /** The branch that moves with the files and the index. Absent if only the files change. */
  branch?: string;
  /**
   * Whether the checkout's filters run. An agent may have configured them, so they run only where one manages a file of
   * this change, and the gate has checked them. This is decided before the change can rewrite .gitattributes.
   */
  usesFilters: boolean;
}

/** The paths that a change writes or deletes, and that a filter of the checkout manages. They are bytes. */
export function findFilteredChanges({ repository }: UserRepository, changes: DiffEntry[]): Promise<string[]> {
  return findFilteredPaths(repository, () => changes.map(({ path }) => path));
}

/** Git for writing a checkout's files. */
export async function openForWriting(repo: UserRepository, { checkout, usesFilters }: FileSwitch) {
  const { git, machine } = repo;
  const unused = usesFilters ? [] : await listNonLfsFilters(git.workTree(checkout));
  const configEntries = disableFilters(['lfs', ...unused]);
  const config = { ...(await lfsSettings(repo)), ...(await git.userConfig(checkout)) };
  const gitDir = (await gitFoldersOf(machine, checkout))?.gitDir ?? join(checkout, '.git');
  return { gitDir, repository: git.at({ gitDir: join(checkout, '.git'), workTree: checkout, config, configEntries }) };
}

export async function lfsSettings({ machine, common }: UserRepository): Promise<Record<string, string>> {
  return { ...(await lfsFilter(machine)), 'lfs.storage': join(common, 'lfs'), 'lfs.skipdownloaderrors': 'true' };
}

/** Fails if a file that the switch changes has uncommitted work. */
export async function requireSwitchable(
  repository: Repository,
  { checkout, from, to }: FileSwitch,
  launchId: string,
  options: CallOptions,
): Promise<void> {
  try {
    await repository.runWithStatus(['update-index', '-q', '--ignore-submodules', '--refresh'], options);
    await repository.run(['read-tree', '--dry-run', '-m', '-u', from, to], options);
  } catch (error) {
    const output = error instanceof GitFailure ? (error.output ?? '') : '';
    const name = /(?:Entry|file|Updating) '(.*)' (?:not uptodate|would)/.exec(output)?.[1];
    throw name === undefined ? error : uncommittedWorkFailure(launchId, checkout, name);
  }
}
