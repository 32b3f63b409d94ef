// An apply is all or nothing. Before the first file is written, a journal on the worker's host says what is about to
// change. If writing fails, it is undone at once. If the worker dies, the next apply to that repository undoes it first.
import { join } from 'node:path';
import { z } from 'zod';
import { LaunchFailure, toFailure } from '../../../contract/failure.ts';
import { quoted } from '../../../contract/text.ts';
import { readText, writeDurably } from '../../../system/files.ts';
import type { Home } from '../../../system/home.ts';
import type { Scratch } from '../../delivery/scratch.ts';
import { diffTrees } from '../../git/diff.ts';
import { gitFoldersOf } from '../../git/folders.ts';
import { hasCommit, isAncestor, readRefs, treeOf } from '../../git/git.ts';
import { reopenIsolatedCheckout } from '../../git/isolated-checkout.ts';
import { lfsObjectsInCommits } from '../../git/lfs.ts';
import { transferLfsFiles, transferObjects } from '../../git/transfer.ts';
import { WorkerShutdownError } from '../../runtime/jobs.ts';
import { objectStoreOf, type UserRepository } from '../../worktrees/repository.ts';
import { applyFailed } from './failures.ts';
import { lfsSettings, openForWriting, requireSwitchable, type FileSwitch } from './files.ts';
import { undoSwitch } from './undo.ts';

const journalSchema = z.object({
  checkout: z.string(),
  from: z.string(),
  to: z.string(),
  branch: z.string().optional(),
});

/** A planned apply that changes something. */
export interface PlannedChange extends Omit<FileSwitch, 'checkout'> {
  launchId: string;
  scratch: Scratch;
}

/** Undoes an earlier apply to this repository that was interrupted while it wrote files. */
export async function undoInterruptedApply(home: Home, repo: UserRepository): Promise<void> {
  const journal = home.applyJournal(repo.common);
  const text = await readText(journal);
  if (text === undefined) return;
  const change = journalSchema.parse(JSON.parse(text));
  // If the branch has moved, the apply was finished, or the user has since dealt with the checkout.
  const isPending =
    (await gitFoldersOf(repo.machine, change.checkout)) !== undefined &&
    (await hasCommit(repo.repository, change.to)) &&
    (change.branch === undefined ||
      (await repo.git.workTree(change.checkout).tryRun(['rev-parse', 'HEAD'])) === change.from);
  if (isPending) await undoSwitch(repo, change);
  await repo.machine.remove(journal);
}

/** Updates the files of `checkout`, if there is one, and then the branch. After a crash, it can be called again. */
export async function writeChange(
  home: Home,
  repo: UserRepository,
  change: PlannedChange,
  checkout: string | undefined,
) {
  const { git, machine } = repo;
  const { launchId, scratch, branch, from, to } = change;
  const ref = `refs/heads/${branch ?? ''}`;
  const tip = branch === undefined ? from : ((await readRefs(repo.repository, [ref])).get(ref) ?? '');
  if (tip !== from) {
    if (await isAncestor(repo.repository, to, tip)) return;
    throw applyFailed(`The branch ${quoted(branch ?? '')} moved while the work was being checked.`, 'Apply it again.');
  }
  await copyObjectsInto(repo, change);
  const moveBranch = async () => {
    if (branch === undefined) return;
    await git.workTree(checkout ?? repo.path).run(['update-ref', '-m', `slipway apply: ${launchId}`, ref, to, from]);
  };
  if (checkout === undefined) return moveBranch();

  const fileSwitch = { checkout, from, to, branch };
  // Without a commit, the user's index stays as it is: the scratch repository's copy is used in its place.
  const config = branch === undefined ? await lfsSettings(repo) : undefined;
  const { gitDir, repository } =
    branch === undefined
      ? await reopenScratchIndex(scratch, fileSwitch)
      : await openForWriting(repo, fileSwitch, await diffTrees(scratch.repository, from, to));
  await requireSwitchable({ machine, gitDir, repository }, fileSwitch, { launchId, config });

  const journal = home.applyJournal(repo.common);
  await writeDurably(journal, JSON.stringify(fileSwitch));
  try {
    await repository.run(['read-tree', '-m', '-u', from, to], {
      config,
      failsOn: /unable to (?:unlink|rmdir) '[^']*': Permission/,
    });
    await moveBranch();
  } catch (error) {
    await undoSwitch(repo, fileSwitch).catch((undoError: unknown) => {
      throw undoError instanceof WorkerShutdownError ? undoError : halfWritten(checkout, error);
    });
    await machine.remove(journal);
    throw writeFailure(error);
  }
  await machine.remove(journal);
}

/** Copies the new commits, and the LFS objects that they point to, from the scratch repository and the store. */
async function copyObjectsInto(repo: UserRepository, { scratch, branch, from, to }: PlannedChange): Promise<void> {
  const { machine } = repo;
  // For working files, `from` is a temporary commit on HEAD, which an undo needs too.
  const known = branch === undefined ? `${from}^` : from;
  try {
    await transferObjects(scratch, objectStoreOf(repo), [to, `^${known}`], { allowMissing: true });
    if (!(await machine.kindOf(join(scratch.lfsGitDir, 'lfs/objects')))) return;
    const oids = await lfsObjectsInCommits(scratch.repository, [to, `^${from}`]);
    await transferLfsFiles({ machine, gitDir: scratch.lfsGitDir }, objectStoreOf(repo), oids);
  } catch (error) {
    throw writeFailure(error);
  }
}

/** An interrupted attempt may have left the scratch index locked, or at the new tree although its files were undone. */
async function reopenScratchIndex(scratch: Scratch, { checkout, from, to }: FileSwitch) {
  const { gitDir, machine } = scratch;
  await machine.remove(join(gitDir, 'index.lock'));
  const repository = await reopenIsolatedCheckout(scratch, checkout, gitDir);
  const isAtNewTree = (await repository.tryRun(['write-tree'])) === (await treeOf(repository, to));
  if (isAtNewTree) await repository.run(['read-tree', from]);
  return { gitDir, repository };
}

function writeFailure(error: unknown): unknown {
  if (error instanceof WorkerShutdownError) return error;
  const { code, message, output } = toFailure(error, 'APPLY_FAILED');
  const hint = code === 'DISK_FULL' ? 'Free some space, and apply again.' : 'Fix the cause, and apply again.';
  return new LaunchFailure(code, `${message.replace(/\.?$/, '.')} Nothing was changed.`, { hint, output });
}

function halfWritten(checkout: string, cause: unknown): LaunchFailure {
  const { code, message, output } = toFailure(cause, 'APPLY_FAILED');
  return new LaunchFailure(code, `${message.replace(/\.?$/, '.')} Some files of ${checkout} could not be put back.`, {
    hint: 'Fix the cause, and apply again. That first undoes this attempt.',
    output,
  });
}
