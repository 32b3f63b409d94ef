import type { Snapshot } from '../../contract/result.ts';
import { settleAll } from '../../system/promises.ts';
import { splitZ, type Repository } from './git.ts';

export interface DiffEntry {
  /** Encoded as latin1, one character per byte, since a file name need not be UTF-8. */
  path: string;
  status: string;
  isRepository: boolean;
}

export interface PathOverrides {
  /** Ignored files to add to the tree anyway. */
  include?: string[];
  /** Paths whose changes are skipped: the tree has the index's version, or none if the index has none. */
  exclude?: string[];
}

/** Passes paths as bytes, and fails the call where git would only warn and skip a folder or path. */
const AS_BYTES = { encoding: 'latin1', failsOn: /could not open directory|Ignoring path/ } as const;

/** Converts a path to the encoding of `DiffEntry.path`. `fromBytes` converts it back. */
export const toBytes = (path: string) => Buffer.from(path).toString('latin1');
export const fromBytes = (path: string) => Buffer.from(path, 'latin1').toString();

/**
 * Updates `repository`'s index from its working tree, and writes the index as a tree. Unlike `git add --all`, it runs
 * no git in a submodule, whose configuration Slipway does not control, and it returns the paths of nested repositories
 * instead of failing on them.
 */
export async function writeWorkingTree(repository: Repository, overrides: PathOverrides | Promise<PathOverrides> = {}) {
  const listUntracked = async () =>
    splitZ(await repository.run(['ls-files', '-z', '--others', '--exclude-standard'], AS_BYTES));
  const update = async (flags: string[], paths: string[]) => {
    const input = paths.map((path) => `${path}\0`).join('');
    if (input !== '')
      await repository.run(['update-index', ...flags, '-z', '--stdin'], {
        ...AS_BYTES,
        input,
        config: { 'core.protectNTFS': 'false' },
      });
  };
  const [changes, initialUntracked, { include = [], exclude = [] }] = await settleAll([
    rawDiff(repository, ['diff-files', '--ignore-submodules=dirty']),
    listUntracked(),
    overrides,
  ]);

  const isRemoved = ({ status, isRepository }: DiffEntry) => status === 'D' || (status === 'T' && isRepository);
  const removed = changes.filter(isRemoved).map(({ path }) => path);
  await update(['--force-remove'], removed);
  // Git lists a repository that has replaced a file only after that file is removed from the index.
  const untracked = removed.length > 0 ? await listUntracked() : initialUntracked;

  const excluded = new Set(exclude);
  const changed = changes.filter((change) => !isRemoved(change) && !excluded.has(change.path)).map(({ path }) => path);
  const added = untracked.filter((path) => !path.endsWith('/') && !excluded.has(path));
  await update(['--add', '--remove', '--replace'], [...new Set([...changed, ...added, ...include])]);
  const nested = untracked.filter((path) => path.endsWith('/')).map((path) => fromBytes(path.slice(0, -1)));
  return { tree: await repository.run(['write-tree']), nested };
}

/** Runs a git diff command with `--raw`, and parses its output. */
export async function rawDiff(repository: Repository, [command = '', ...args]: string[]): Promise<DiffEntry[]> {
  const listing = await repository.run([command, '--raw', '-z', '--no-renames', ...args], AS_BYTES);
  return [...listing.matchAll(/:\d+ (\d+) \w+ \w+ (\w)\0([^\0]+)\0/g)].map(([, mode, status = '', path = '']) => ({
    path,
    status,
    isRepository: mode === '160000',
  }));
}

/** The files that differ between two trees. */
export async function changedFiles(repository: Repository, from: string, to: string): Promise<Snapshot['files']> {
  const entries = await rawDiff(repository, ['diff-tree', '-r', from, to]);
  return entries.map(({ path, status }) => ({
    path: fromBytes(path),
    status: status === 'A' ? 'added' : status === 'D' ? 'deleted' : 'modified',
  }));
}

/** The submodules in an index. */
export async function listGitlinks(repository: Repository): Promise<{ path: string; commit: string }[]> {
  const entries = await repository.run(['ls-files', '-z', '--stage']);
  return [...entries.matchAll(/(?<=^|\0)160000 (\w+) 0\t([^\0]+)/g)].map(([, commit = '', path = '']) => ({
    path,
    commit,
  }));
}

export const PATCH_ARGS = ['diff-tree', '-r', '--find-renames', '--patch', '--binary'];
export const STAT_ARGS = ['diff-tree', '-r', '--find-renames', '--stat=100'];
