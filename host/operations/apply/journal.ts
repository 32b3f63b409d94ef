// Before an apply writes its first file, a journal on the worker's host says what is about to change. If the worker
// dies, the next apply to that repository first finishes or undoes that change.
import { randomBytes } from 'node:crypto';
import { rm, writeFile } from 'node:fs/promises';
import { z } from 'zod';
import { readText, writeDurably } from '../../../system/files.ts';
import type { Home } from '../../../system/home.ts';
import { diffTrees, type DiffEntry } from '../../git/diff.ts';
import { gitFoldersOf } from '../../git/folders.ts';
import { AS_BYTES, joinZ } from '../../git/paths.ts';
import { isAncestor } from '../../git/repository.ts';
import type { UserRepository } from '../../worktrees/repository.ts';
import { halfWrittenFailure } from './failures.ts';
import { openForWriting } from './files.ts';
import { withIndexLock, type LockedIndex } from './index-lock.ts';
import { undoSwitch } from './undo.ts';

const entrySchema = z.object({
  checkout: z.string(),
  from: z.string(),
  to: z.string(),
  branch: z.string().optional(),
  usesFilters: z.boolean(),
  /** Without a branch: the file that is created when all files are written. With one, the branch's move says that. */
  doneMarker: z.string(),
});

export type JournalEntry = z.infer<typeof entrySchema>;
export type Journal = ReturnType<typeof openJournal>;

/** An undo writes a few temporary indexes of the changed paths. These sizes are enough for all of them. */
const [RESERVED_BYTES, RESERVED_BYTES_PER_PATH] = [128 * 1024, 1024];

export function openJournal(home: Home, repo: UserRepository) {
  const path = home.applyJournal(repo.common);
  // The checkout is often on the same disk as the journal, and an undo must work when that disk is full.
  const reserve = `${path}.reserve`;

  async function begin(entry: JournalEntry, changes: DiffEntry[]): Promise<void> {
    await writeDurably(path, JSON.stringify(entry));
    // Random bytes, since a file system may compress.
    await writeFile(reserve, randomBytes(RESERVED_BYTES + RESERVED_BYTES_PER_PATH * changes.length));
  }

  async function clear(): Promise<void> {
    await rm(reserve, { force: true });
    await rm(path, { force: true });
  }

  /** Finishes a change whose branch has moved or whose files are all written, else undoes it. Returns which it did. */
  async function settle(entry: JournalEntry, index: LockedIndex | undefined, { isAfterCrash = false } = {}) {
    const { checkout, to, branch, doneMarker } = entry;
    await rm(reserve, { force: true });
    const isDone =
      branch === undefined
        ? (await repo.machine.kindOf(doneMarker)) !== undefined
        : await isAncestor(repo.git.workTree(checkout), to, 'HEAD');
    if (!isDone) await undoSwitch(repo, entry, { folder: `${path}.undo`, isAfterCrash });
    else if (index) await finishIndex(repo, entry, index);
    return isDone ? 'finished' : 'undone';
  }

  /** Settles the change that an earlier apply left in the journal, if there is one. */
  async function recover(): Promise<void> {
    const text = await readText(path);
    if (text === undefined) return;
    const entry = entrySchema.parse(JSON.parse(text));
    const { checkout, to, branch } = entry;
    const gitDir = (await gitFoldersOf(repo.machine, checkout))?.gitDir;
    // If the commit is gone, the checkout has been replaced since.
    const verifyCommit = ['rev-parse', '--verify', '--quiet', `${to}^{commit}`];
    if (gitDir !== undefined && (await repo.repository.tryRun(verifyCommit)) !== undefined) {
      const work = (index?: LockedIndex) => settle(entry, index, { isAfterCrash: true });
      await (branch === undefined ? work() : withIndexLock(home, { checkout, gitDir }, work)).catch(
        (error: unknown) => {
          throw halfWrittenFailure(error, `An earlier apply was interrupted, and has left ${checkout} half changed.`);
        },
      );
    }
    await clear();
  }

  return { begin, settle, recover, clear };
}

/** The branch moves before the index is replaced, so the index may still have the changed paths as they were. */
async function finishIndex(repo: UserRepository, entry: JournalEntry, { env, commit }: LockedIndex): Promise<void> {
  const { repository } = await openForWriting(repo, entry);
  const paths = (await diffTrees(repository, entry.from, entry.to)).map(({ path }) => path);
  // Without paths, git would reset the whole index.
  if (paths.length === 0) return;
  const options = { ...AS_BYTES, input: joinZ(paths), env: { ...env, GIT_LITERAL_PATHSPECS: '1' } };
  await repository.run(['reset', '--quiet', '--pathspec-from-file=-', '--pathspec-file-nul'], options);
  await commit();
}
