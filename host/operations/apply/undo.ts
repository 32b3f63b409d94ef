import { lstat, readFile, unlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { removeIfEmpty, ifPresent } from '../../../system/files.ts';
import { ABSENT_MODE, diffTrees, isBlob, rawDiff, type DiffEntry, type TreeEntry } from '../../git/diff.ts';
import { setIndexEntries } from '../../git/edit-tree.ts';
import type { Repository } from '../../git/git.ts';
import { AS_BYTES, fromBytes, splitZ } from '../../git/paths.ts';
import type { UserRepository } from '../../worktrees/repository.ts';
import { openForWriting, type FileSwitch } from './files.ts';

interface UndoOptions {
  /** For temporary indexes. It is removed afterwards. */
  folder: string;
  /** Whether the user has had time to edit files since the switch stopped. */
  isAfterCrash: boolean;
}

/** The start of a larger file is not compared with the start of its versions. */
const MAX_COMPARED_BYTES = 64 * 1024 * 1024;
/** A write that is cut short ends on a multiple of this size. */
const BLOCK_BYTES = 512;

/**
 * Puts back the files of a switch that failed or was interrupted, whether git had written none, some or all of them.
 * The index has not changed yet. A file that the user has edited, staged or committed since then stays as it is.
 */
export async function undoSwitch(repo: UserRepository, change: FileSwitch, options: UndoOptions): Promise<void> {
  const { machine } = repo;
  const { checkout } = change;
  const { folder } = options;
  const { repository } = await openForWriting(repo, change);
  const candidates = await findCandidates(repository, change);
  const indexOf = async (name: string, entries: TreeEntry[]) => {
    const env = { GIT_INDEX_FILE: join(folder, name) };
    await setIndexEntries(repository, entries, env);
    return env;
  };
  /** The paths of those entries that are on disk as they are given. */
  const findOnDisk = async (name: string, entries: TreeEntry[]) => {
    const blobs = entries.filter(isBlob);
    const env = await indexOf(name, blobs);
    await repository.runWithStatus(['update-index', '-q', '--refresh'], { env });
    const differing = new Set((await rawDiff(repository, ['diff-files'], { env })).map(({ path }) => path));
    return new Set(blobs.map(({ path }) => path).filter((path) => !differing.has(path)));
  };

  await machine.remove(folder);
  await machine.makeFolder(folder);
  try {
    const oldVersions = candidates.map(({ before }) => before).filter(({ mode }) => mode !== ABSENT_MODE);
    const [stillOld, alreadyNew] = [await findOnDisk('old', oldVersions), await findOnDisk('new', candidates)];
    // The new files go first, which frees the space for the old ones.
    for (const entry of candidates) {
      const { path } = entry;
      if (stillOld.has(path)) continue;
      if (alreadyNew.has(path) || (await isHalfWritten(repository, checkout, entry, options)))
        await unlink(pathOnDisk(checkout, path));
      if (entry.mode !== ABSENT_MODE) await removeEmptyFolders(checkout, path);
    }
    const missing = [];
    for (const entry of oldVersions) if ((await inspect(checkout, entry.path)) === 'absent') missing.push(entry);
    await repository.run(['checkout-index', '--all'], { env: await indexOf('missing', missing) });
  } finally {
    await machine.remove(folder);
  }
}

/** The changes that git may have written, without those whose paths the user has staged or committed. */
async function findCandidates(repository: Repository, { from, to, branch }: FileSwitch): Promise<DiffEntry[]> {
  // For working files, `from` is a temporary commit on what was HEAD.
  const byUser =
    branch === undefined
      ? await diffTrees(repository, `${from}^`, 'HEAD')
      : await rawDiff(repository, ['diff-index', '--cached', from, '--']);
  const listing = splitZ(await repository.run(['ls-files', '-z', '-t'], AS_BYTES));
  const outsideSparseCheckout = listing.flatMap((line) => (line.startsWith('S ') ? [line.slice(2)] : []));
  const skipped = new Set([...byUser.map(({ path }) => path), ...outsideSparseCheckout]);
  const changes = await diffTrees(repository, from, to);
  return changes.filter((entry) => !skipped.has(entry.path));
}

/** Whether a file holds only the start of its new version, or of its old one after an interrupted undo. */
async function isHalfWritten(repository: Repository, checkout: string, entry: DiffEntry, options: UndoOptions) {
  const stats = await inspect(checkout, entry.path);
  if (typeof stats === 'string' || !stats.isFile()) return false;
  // A user who deletes a file's last lines also leaves only its start.
  if (options.isAfterCrash && stats.size % BLOCK_BYTES !== 0) return false;
  if (stats.size > MAX_COMPARED_BYTES) return !options.isAfterCrash;
  if (stats.size === 0) return true;
  const content = await readFile(pathOnDisk(checkout, entry.path), 'latin1');
  for (const { id } of [entry, entry.before].filter(isBlob)) {
    const whole = await repository.run(['cat-file', '--filters', `--path=${fromBytes(entry.path)}`, id], AS_BYTES);
    if (`${whole}\n`.startsWith(content)) return true;
  }
  return false;
}

/** What is at a path, without following any link. It is `blocked` if a file or a link is in the place of a folder. */
async function inspect(checkout: string, path: string) {
  const parts = path.split('/');
  for (let depth = 1; ; depth++) {
    const stats = await ifPresent(lstat(pathOnDisk(checkout, parts.slice(0, depth).join('/'))));
    if (!stats) return 'absent';
    if (depth === parts.length) return stats;
    if (!stats.isDirectory()) return 'blocked';
  }
}

/** Removes the folder at a path, and those above it, where they are empty. */
async function removeEmptyFolders(checkout: string, path: string): Promise<void> {
  if ((await inspect(checkout, path)) === 'blocked') return;
  for (let folder = path; folder !== '.'; folder = dirname(folder)) await removeIfEmpty(pathOnDisk(checkout, folder));
}

function pathOnDisk(checkout: string, bytes: string): Buffer {
  return Buffer.concat([Buffer.from(`${checkout}/`), Buffer.from(bytes, 'latin1')]);
}
