import { basename, dirname, join } from 'node:path';
import type { Machine } from '../../system/machine.ts';
import type { DiffEntry } from './diff.ts';
import { rawHashes } from './filters.ts';
import type { Repository } from './git.ts';
import { fromBytes, toBytes } from './paths.ts';

/** Whether a checkout is on a file system that treats `README.md` and `readme.md` as one file. */
export async function ignoresCase(machine: Machine, checkout: string): Promise<boolean> {
  return (await machine.kindOf(join(checkout, '.GIT'))) !== undefined;
}

/**
 * On a file system that ignores case, index entries whose names differ only in case share one file on disk. That file
 * stands for one of them. This returns the others, as bytes: they look modified, although nobody can have edited them.
 */
export async function findShadowedPaths(machine: Machine, checkout: string, repository: Repository): Promise<string[]> {
  if (!(await ignoresCase(machine, checkout))) return [];
  const groups = new Map<string, { path: string; id: string }[]>();
  const listing = await repository.run(['ls-files', '-z', '--stage']);
  for (const [, id = '', path = ''] of listing.matchAll(/\d+ (\w+) 0\t([^\0]+)\0/g)) {
    const key = foldCase(path);
    groups.set(key, [...(groups.get(key) ?? []), { path, id }]);
  }

  const shadowed = [];
  for (const group of groups.values()) {
    // Git writes the entries in order, so the file starts as the last one.
    const last = group.at(-1);
    if (!last || group.length === 1 || (await machine.kindOf(join(checkout, last.path))) !== 'file') continue;
    const [[, hash] = []] = await rawHashes(repository, [last.path]);
    const names = (await machine.list(join(checkout, dirname(last.path)))) ?? [];
    const onDisk =
      group.findLast(({ id }) => id === hash) ?? group.findLast(({ path }) => names.includes(basename(path))) ?? last;
    shadowed.push(...group.filter((entry) => entry !== onDisk).map(({ path }) => toBytes(path)));
  }
  return shadowed;
}

/**
 * On a file system that ignores case, `a.txt` still seems to exist after `git mv a.txt A.txt`. Among an index's
 * changes, this returns the deletions of such old names.
 */
export async function findRenamesByCase(machine: Machine, checkout: string, changes: DiffEntry[]) {
  const nameOf = ({ path }: DiffEntry) => foldCase(fromBytes(path));
  const added = new Set(changes.filter(({ status }) => status === 'A').map(nameOf));
  const oldNames = changes.filter((change) => change.status === 'D' && added.has(nameOf(change)));
  return oldNames.length > 0 && (await ignoresCase(machine, checkout)) ? oldNames : [];
}

export function foldCase(path: string): string {
  return path.normalize().toLowerCase();
}
