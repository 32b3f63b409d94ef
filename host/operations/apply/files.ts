import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isBlob, type DiffEntry } from '../../git/diff.ts';
import { GitFailure } from '../../git/failure.ts';
import { disableFilters, findFilteredPaths, listNonLfsFilters } from '../../git/filters.ts';
import { gitFoldersOf } from '../../git/folders.ts';
import { lfsFilter } from '../../git/lfs.ts';
import type { RepositoryOnMachine } from '../../git/transfer.ts';
import type { UserRepository } from '../../worktrees/repository.ts';
import { applyFailed, uncommittedWorkFailure } from './failures.ts';

/** A change of a checkout's files from one commit's tree to another's. The user's repository has both commits. */
export interface FileSwitch {
  checkout: string;
  from: string;
  to: string;
  /** The branch that moves with the files and the index. Absent if only the files change. */
  branch?: string;
}

/** An editor's git integration holds the index's lock for a moment, again and again. */
const [LOCK_WAIT_MS, LOCK_POLL_MS] = [2000, 50];

/**
 * Git for writing a checkout's files. The checkout's filters are turned off, because an agent may have configured them,
 * unless one manages a file of this change. The gate has then checked them.
 */
export async function openForWriting(repo: UserRepository, { checkout }: FileSwitch, changes: DiffEntry[]) {
  const { git, machine } = repo;
  const plain = git.workTree(checkout);
  const needsFilters =
    (await findFilteredPaths(plain, () => changes.filter(isBlob).map(({ path }) => path))).length > 0;
  const configEntries = disableFilters(['lfs', ...(needsFilters ? [] : await listNonLfsFilters(plain))]);
  const config = { ...(await lfsSettings(repo)), ...(await git.userConfig(checkout)) };
  const gitDir = (await gitFoldersOf(machine, checkout))?.gitDir ?? join(checkout, '.git');
  return { gitDir, repository: git.at({ gitDir: join(checkout, '.git'), workTree: checkout, config, configEntries }) };
}

export async function lfsSettings({ machine, common }: UserRepository): Promise<Record<string, string>> {
  return { ...(await lfsFilter(machine)), 'lfs.storage': join(common, 'lfs'), 'lfs.skipdownloaderrors': 'true' };
}

/** Fails, and changes nothing, unless the index is unlocked and no changed file has uncommitted work. */
export async function requireSwitchable(
  { machine, gitDir, repository }: RepositoryOnMachine,
  { checkout, from, to }: FileSwitch,
  { launchId, config }: { launchId: string; config?: Record<string, string> },
): Promise<void> {
  const lock = join(gitDir, 'index.lock');
  for (const deadline = Date.now() + LOCK_WAIT_MS; await machine.kindOf(lock); await sleep(LOCK_POLL_MS)) {
    if (Date.now() < deadline) continue;
    const hint = 'Wait for the git command that is running there. If there is none, one has crashed: delete that file.';
    throw applyFailed(`The index of ${checkout} is locked by ${lock}.`, hint);
  }
  try {
    await repository.runWithStatus(['update-index', '-q', '--ignore-submodules', '--refresh'], { config });
    await repository.run(['read-tree', '--dry-run', '-m', '-u', from, to], { config });
  } catch (error) {
    const output = error instanceof GitFailure ? (error.output ?? '') : '';
    const name = /(?:Entry|file|Updating) '(.*)' (?:not uptodate|would)/.exec(output)?.[1];
    throw name === undefined ? error : uncommittedWorkFailure(launchId, checkout, name);
  }
}
