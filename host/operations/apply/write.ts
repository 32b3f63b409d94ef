// An apply is all or nothing. It writes the files, moves the branch and replaces the index, in that order. If writing
// fails, it is undone at once. If the worker dies, the journal lets the next apply do that.
import { join } from 'node:path';
import { LaunchFailure } from '../../../contract/failure.ts';
import { quoted } from '../../../contract/text.ts';
import { writeDurably } from '../../../system/files.ts';
import type { Home } from '../../../system/home.ts';
import { launchName } from '../../../system/launch-name.ts';
import type { Scratch } from '../../delivery/scratch.ts';
import { diffTrees } from '../../git/diff.ts';
import { GitFailure } from '../../git/failure.ts';
import type { CallOptions, Repository } from '../../git/git.ts';
import { reopenIsolatedCheckout } from '../../git/isolated-checkout.ts';
import { lfsObjectsInCommits } from '../../git/lfs.ts';
import { treeOf, readRef, isAncestor } from '../../git/repository.ts';
import { transferLfsFiles, transferObjects } from '../../git/transfer.ts';
import { WorkerShutdownError } from '../../runtime/jobs.ts';
import { objectStoreOf, type UserRepository } from '../../worktrees/repository.ts';
import { findCheckoutOf, requireNoObstacles } from './checkout.ts';
import { applyFailed, halfWrittenFailure, writeFailure } from './failures.ts';
import { findFilteredChanges, lfsSettings, openForWriting, requireSwitchable, type FileSwitch } from './files.ts';
import { withIndexLock, type LockedIndex } from './index-lock.ts';
import { openJournal } from './journal.ts';

/** A planned apply that changes something. */
export interface PlannedChange extends Pick<FileSwitch, 'branch' | 'from' | 'to'> {
  launchId: string;
  scratch: Scratch;
}

/** Git only warns when it cannot delete a file. */
const CANNOT_DELETE = /unable to (?:unlink|rmdir) '[^']*': Permission/;

/** Updates the branch, and the files of the checkout that has it. After a crash, it can be called again. */
export async function writeChange(home: Home, repo: UserRepository, change: PlannedChange): Promise<void> {
  try {
    if (await isWritten(repo, change)) return;
    const checkout = await findCheckoutOf(repo, change.branch);
    await copyObjectsInto(repo, change);
    await (checkout === undefined ? moveBranch(repo.repository, change) : switchCheckout(home, repo, change, checkout));
  } catch (error) {
    const isExplained = error instanceof LaunchFailure && !(error instanceof GitFailure);
    throw isExplained ? error : writeFailure(error);
  }
}

/** Whether an attempt before a crash wrote all of the change. Fails if something else has moved the branch. */
async function isWritten({ machine, repository }: UserRepository, change: PlannedChange): Promise<boolean> {
  const { branch, from, to } = change;
  if (branch === undefined) return (await machine.kindOf(doneMarkerOf(change))) !== undefined;
  const ref = `refs/heads/${branch}`;
  const tip = await readRef(repository, ref);
  if (tip === from) return false;
  if (tip !== undefined && (await isAncestor(repository, to, tip))) return true;
  throw applyFailed(`The branch ${quoted(branch)} moved while the work was being checked.`, 'Apply it again.');
}

async function switchCheckout(home: Home, repo: UserRepository, change: PlannedChange, checkout: string) {
  const { launchId, scratch, branch, from, to } = change;
  const changes = await diffTrees(scratch.repository, from, to);
  const usesFilters = branch !== undefined && (await findFilteredChanges(repo, changes)).length > 0;
  const entry = { checkout, from, to, branch, usesFilters, doneMarker: doneMarkerOf(change) };
  const journal = openJournal(home, repo);

  /** Returns the error, if writing failed and was undone. */
  async function write(repository: Repository, options: CallOptions, index?: LockedIndex) {
    await requireNoObstacles(repo.machine, checkout, launchId, changes);
    await requireSwitchable(repository, entry, launchId, options);
    try {
      await journal.begin(entry, changes);
    } catch (error) {
      return { error };
    }
    try {
      await repository.run(['read-tree', '-m', '-u', from, to], { ...options, failsOn: CANNOT_DELETE });
      await (index ? moveBranch(repository, change).then(index.commit) : writeDurably(entry.doneMarker, ''));
      return undefined;
    } catch (error) {
      const outcome = await journal.settle(entry, index).catch((undoError: unknown) => {
        if (undoError instanceof WorkerShutdownError) throw undoError;
        throw halfWrittenFailure(error, `Some files of ${checkout} could not be put back.`);
      });
      return outcome === 'undone' ? { error } : undefined;
    }
  }

  let failed;
  if (branch === undefined) {
    // Without a commit, the user's index stays as it is: the scratch repository's copy is used in its place.
    failed = await write(await reopenScratchIndex(scratch, entry), { config: await lfsSettings(repo) });
  } else {
    const { gitDir, repository } = await openForWriting(repo, entry);
    failed = await withIndexLock(home, { checkout, gitDir }, (index) => write(repository, { env: index.env }, index));
  }
  // The journal outlasts the lock, so that a lock which a crash leaves is always found.
  await journal.clear();
  if (failed) throw failed.error;
}

async function moveBranch(repository: Repository, { launchId, branch = '', from, to }: PlannedChange): Promise<void> {
  await repository.run([
    'update-ref',
    '-m',
    `slipway apply: ${launchName(launchId)}`,
    `refs/heads/${branch}`,
    to,
    from,
  ]);
}

function doneMarkerOf({ scratch }: PlannedChange): string {
  return join(scratch.gitDir, 'files-written');
}

/** Copies the new commits, and the LFS objects that they point to, from the scratch repository and the store. */
async function copyObjectsInto(repo: UserRepository, { scratch, branch, from, to }: PlannedChange): Promise<void> {
  const { machine } = repo;
  // For working files, `from` is a temporary commit on HEAD, which an undo needs too.
  const known = branch === undefined ? `${from}^` : from;
  await transferObjects(scratch, objectStoreOf(repo), [to, `^${known}`], { allowMissing: true });
  if (!(await machine.kindOf(join(scratch.lfsGitDir, 'lfs/objects')))) return;
  const oids = await lfsObjectsInCommits(scratch.repository, [to, `^${from}`]);
  await transferLfsFiles({ machine, gitDir: scratch.lfsGitDir }, objectStoreOf(repo), oids);
}

/** An interrupted attempt may have left the scratch index locked, or at the new tree although its files were undone. */
async function reopenScratchIndex(scratch: Scratch, { checkout, from, to }: FileSwitch): Promise<Repository> {
  const { gitDir, machine } = scratch;
  await machine.remove(join(gitDir, 'index.lock'));
  const repository = await reopenIsolatedCheckout(scratch, checkout, gitDir);
  const isAtNewTree = (await repository.runIgnoringFailure(['write-tree'])) === (await treeOf(repository, to));
  if (isAtNewTree) await repository.run(['read-tree', '--reset', '-i', from]);
  return repository;
}
