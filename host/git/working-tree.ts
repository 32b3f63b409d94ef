import type { Snapshot } from '../../contract/result.ts';
import { allOf } from '../../system/promises.ts';
import { splitZ, type Repository } from './git.ts';

export interface DiffEntry {
  /** As bytes, one to a character, since a name need not be UTF-8. */
  path: string;
  status: string;
  isRepository: boolean;
}

export interface PathOverrides {
  /** Ignored files that are to be in the tree all the same. */
  include?: string[];
  /** Paths that are to stay as the index has them, or out of the tree if it lacks them. */
  exclude?: string[];
}

/** Git would go on without the files that it could not read or name. */
const AS_BYTES = { encoding: 'latin1', failsOn: /could not open directory|Ignoring path/ } as const;

export const toBytes = (path: string) => Buffer.from(path).toString('latin1');
export const fromBytes = (path: string) => Buffer.from(path, 'latin1').toString();

/**
 * Brings `repository`'s index up to its working tree, and writes that as a tree. Unlike `git add --all`, it runs no
 * git in a submodule, whose configuration is not Slipway's, and it names nested repositories instead of failing on them.
 */
export async function writeWorkingTree(repository: Repository, choosing: PathOverrides | Promise<PathOverrides> = {}) {
  const listOthers = async () =>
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
  const [changes, firstOthers, { include = [], exclude = [] }] = await allOf([
    rawDiff(repository, ['diff-files', '--ignore-submodules=dirty']),
    listOthers(),
    choosing,
  ]);

  const isGone = ({ status, isRepository }: DiffEntry) => status === 'D' || (status === 'T' && isRepository);
  const gone = changes.filter(isGone).map(({ path }) => path);
  await update(['--force-remove'], gone);
  // A repository that stands where a file was is listed only once the index has let go of that file.
  const others = gone.length > 0 ? await listOthers() : firstOthers;

  const left = new Set(exclude);
  const changed = changes.filter((change) => !isGone(change) && !left.has(change.path)).map(({ path }) => path);
  const added = others.filter((path) => !path.endsWith('/') && !left.has(path));
  await update(['--add', '--remove', '--replace'], [...new Set([...changed, ...added, ...include])]);
  const nested = others.filter((path) => path.endsWith('/')).map((path) => fromBytes(path.slice(0, -1)));
  return { tree: await repository.run(['write-tree']), nested };
}

/** Runs one of git's diff commands, and reads its raw listing. */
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
  const found = await rawDiff(repository, ['diff-tree', '-r', from, to]);
  return found.map(({ path, status }) => ({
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

export const PATCH = ['diff-tree', '-r', '--find-renames', '--patch', '--binary'];
export const STAT = ['diff-tree', '-r', '--find-renames', '--stat=100'];
