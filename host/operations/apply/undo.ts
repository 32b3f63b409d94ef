import { lstat, readFile, rmdir, unlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { ifPresent } from '../../../system/files.ts';
import { diffTrees, isBlob, rawDiff, type DiffEntry, type TreeEntry } from '../../git/diff.ts';
import { setIndexEntries } from '../../git/edit-tree.ts';
import type { Repository } from '../../git/git.ts';
import { AS_BYTES, fromBytes, splitZ } from '../../git/paths.ts';
import type { UserRepository } from '../../worktrees/repository.ts';
import { openForWriting, type FileSwitch } from './files.ts';

/** A larger file that matches neither version is taken for half written, without comparing its start. */
const MAX_COMPARED_BYTES = 64 * 1024 * 1024;

/**
 * Takes back a switch that failed or was interrupted, whether git had written none, some or all of the files. A file
 * that the user has edited since then stays as it is.
 */
export async function undoSwitch(repo: UserRepository, change: FileSwitch): Promise<void> {
  const { machine } = repo;
  const { checkout, from, to, branch } = change;
  const changes = await diffTrees(repo.repository, from, to);
  const { gitDir, repository } = await openForWriting(repo, change, changes);
  if (branch !== undefined) {
    // Git writes the index after all of the files, and holds its lock until then.
    const staged = new Set((await rawDiff(repository, ['diff-index', '--cached', to])).map(({ path }) => path));
    if (!changes.some(({ path }) => staged.has(path))) {
      await repository.runWithStatus(['update-index', '-q', '--ignore-submodules', '--refresh']);
      await repository.run(['read-tree', '-m', '-u', to, from]);
      return;
    }
    await machine.remove(join(gitDir, 'index.lock'));
  }
  const listing = await repository.run(['ls-files', '-z', '-t'], AS_BYTES);
  const outsideSparseCheckout = new Set(
    splitZ(listing).flatMap((line) => (line.startsWith('S ') ? [line.slice(2)] : [])),
  );
  const candidates = changes.filter(({ path }) => !outsideSparseCheckout.has(path));

  // Temporary indexes hold only the changed paths. They are outside the checkout, whose disk may be full.
  const folder = await machine.makeTemporaryFolder();
  try {
    const indexOf = async (name: string, entries: TreeEntry[]) => {
      const env = { GIT_INDEX_FILE: join(folder, name) };
      await setIndexEntries(repository, entries.filter(isBlob), env);
      return env;
    };
    const differingFrom = async (name: string, entries: TreeEntry[]) => {
      const env = await indexOf(name, entries);
      await repository.runWithStatus(['update-index', '-q', '--refresh'], { env });
      return new Set((await rawDiff(repository, ['diff-files'], { env })).map(({ path }) => path));
    };
    const notOld = await differingFrom(
      'old',
      candidates.map(({ before }) => before),
    );
    const notNew = await differingFrom('new', candidates);

    const toRestore = [];
    for (const entry of candidates) {
      const { path, before } = entry;
      if (isBlob(before) && !notOld.has(path)) continue;
      const isNew = isBlob(entry) && !notNew.has(path);
      if (isNew || (await isMissingOrPartial(repository, checkout, entry))) toRestore.push(entry);
    }
    // The new files go first, which frees the space for the old ones.
    for (const { path } of toRestore) await removeFile(checkout, path);
    const env = await indexOf(
      'restore',
      toRestore.map(({ before }) => before),
    );
    await repository.run(['checkout-index', '--all', '--force'], { env });
  } finally {
    await machine.remove(folder);
  }
}

/** Whether a file is absent, or holds only the start of its old or its new version. */
async function isMissingOrPartial(repository: Repository, checkout: string, entry: DiffEntry) {
  const file = pathOnDisk(checkout, entry.path);
  const stats = await ifPresent(lstat(file));
  if (!stats || stats.isDirectory()) return true;
  if (!stats.isFile()) return false;
  if (stats.size > MAX_COMPARED_BYTES) return true;
  const content = await readFile(file, 'latin1');
  for (const { id } of [entry, entry.before].filter(isBlob)) {
    const whole = await repository.run(['cat-file', '--filters', `--path=${fromBytes(entry.path)}`, id], AS_BYTES);
    if (whole.startsWith(content)) return true;
  }
  return false;
}

/** Removes a file, and then the folders above it that are empty. A folder at that path stays. */
async function removeFile(checkout: string, path: string): Promise<void> {
  const stats = await ifPresent(lstat(pathOnDisk(checkout, path)));
  if (stats && !stats.isDirectory()) await unlink(pathOnDisk(checkout, path));
  for (let folder = dirname(path); folder !== '.'; folder = dirname(folder)) {
    if (
      !(await rmdir(pathOnDisk(checkout, folder)).then(
        () => true,
        () => false,
      ))
    )
      return;
  }
}

function pathOnDisk(checkout: string, bytes: string): Buffer {
  return Buffer.concat([Buffer.from(`${checkout}/`), Buffer.from(bytes, 'latin1')]);
}
