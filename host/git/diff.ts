import type { Snapshot } from '../../contract/result.ts';
import type { CallOptions, Repository } from './git.ts';
import { AS_BYTES, displayPath } from './paths.ts';

/** A path in a tree or an index. The mode `000000` stands for a path that is absent. */
export interface TreeEntry {
  /** As bytes. */
  path: string;
  mode: string;
  id: string;
}

/** A changed path, as it is after the change. */
export interface DiffEntry extends TreeEntry {
  /** Git's letter, such as `A`, `D` or `M`. */
  status: string;
  isRepository: boolean;
  /** The same path before the change. For a merge commit, that is in its first parent. */
  before: TreeEntry;
}

export const ABSENT_MODE = '000000';
export const GITLINK_MODE = '160000';

export const PATCH_ARGS = ['diff-tree', '-r', '--find-renames', '--patch', '--binary'];
export const STAT_ARGS = ['diff-tree', '-r', '--find-renames', '--stat=100'];

/** Runs a git diff command with `--raw`, and parses its output. */
export async function rawDiff(repository: Repository, [command = '', ...args]: string[], options: CallOptions = {}) {
  const listing = await repository.run([command, '--raw', '-z', '--no-renames', ...args], { ...options, ...AS_BYTES });
  // A line has one colon for each parent, then the modes and the ids in each parent and in the result, and the status.
  return [...listing.matchAll(/(:+)([^\0]+)\0([^\0]+)\0/g)].map(([, colons = '', line = '', path = '']): DiffEntry => {
    const fields = line.split(' ');
    const versionAt = (index: number) => ({
      path,
      mode: fields[index] ?? '',
      id: fields[colons.length + 1 + index] ?? '',
    });
    const after = versionAt(colons.length);
    return {
      ...after,
      before: versionAt(0),
      status: fields.at(-1)?.[0] ?? '',
      isRepository: after.mode === GITLINK_MODE,
    };
  });
}

/** The paths that differ between two trees or commits. With `pathspecs`, only those that match. */
export function diffTrees(repository: Repository, from: string, to: string, pathspecs: string[] = []) {
  return rawDiff(repository, ['diff-tree', '-r', from, to, '--', ...pathspecs]);
}

/** Changed paths, in the form that results list them. */
export function listFiles(entries: DiffEntry[], display = displayPath): Snapshot['files'] {
  return entries.map(({ path, status }) => ({
    path: display(path),
    status: status === 'A' ? 'added' : status === 'D' ? 'deleted' : 'modified',
  }));
}

/** Whether an entry has content: it is a file or a symbolic link, not a submodule or an absent path. */
export function isBlob({ mode }: TreeEntry): boolean {
  return mode !== ABSENT_MODE && mode !== GITLINK_MODE;
}

/** The paths that each of these commits changes. For a merge, those are the paths that differ from every parent. */
export async function diffCommits(repository: Repository, commits: string[]): Promise<DiffEntry[]> {
  if (commits.length === 0) return [];
  const input = commits.map((commit) => `${commit}\n`).join('');
  return rawDiff(repository, ['diff-tree', '--stdin', '-r', '-c', '--root', '--no-commit-id'], { input });
}

/** Whether a change adds, moves or removes a submodule, or changes where submodules come from. */
export function touchesSubmodule({ path, isRepository, before }: DiffEntry): boolean {
  return isRepository || before.mode === GITLINK_MODE || path === '.gitmodules';
}
