import { settleAll } from '../../system/promises.ts';
import { rawDiff, type DiffEntry, type TreeEntry } from './diff.ts';
import { ALLOW_ANY_NAME, setIndexEntries } from './edit-tree.ts';
import type { GitTools, Repository } from './git.ts';
import { AS_BYTES, displayPath, joinZ, splitZ } from './paths.ts';
import { requireWithinSizeLimit } from './size-limit.ts';

/** All paths are bytes. */
export interface PathOverrides {
  /** Ignored files to add to the tree anyway. */
  include?: string[];
  /** Paths whose changes are skipped: the tree has the index's version, or none if the index has none. */
  exclude?: string[];
  /** Chooses, among the untracked files, more paths to skip. */
  excludeUntracked?: (untracked: string[]) => Promise<string[]>;
  /** Submodules to take out of the index first, so that any files which have replaced them are found. */
  formerSubmodules?: string[];
  /** Gives the entries that a sparse checkout keeps off the disk. It gets the paths that only the index has. */
  sparseEntries?: (missing: string[]) => Promise<TreeEntry[]>;
  /** The entries to set last, whatever is on disk. */
  finalEntries?: TreeEntry[];
}

export interface Gitlink {
  path: string;
  commit: string;
}

/** Fails the call where git would only warn, and skip a folder or a path. */
const STRICT = { ...AS_BYTES, failsOn: /could not open directory|Ignoring path/ } as const;

/**
 * Updates `repository`'s index from its working tree, and writes the index as a tree. Unlike `git add --all`, it runs
 * no git in a submodule, whose configuration Slipway does not control, and it returns the paths of nested repositories
 * instead of failing on them.
 */
export async function writeWorkingTree(
  tools: GitTools,
  { repository, workTree }: { repository: Repository; workTree: string },
  overrides: PathOverrides | Promise<PathOverrides> = {},
) {
  const listUntracked = async () =>
    splitZ(await repository.run(['ls-files', '-z', '--others', '--exclude-standard'], STRICT));
  const update = async (flags: string[], paths: string[]) => {
    if (paths.length === 0) return;
    const options = { ...STRICT, input: joinZ(paths), config: ALLOW_ANY_NAME };
    await repository.run(['update-index', ...flags, '-z', '--stdin'], options);
  };
  const [changes, initialUntracked, resolved] = await settleAll([
    rawDiff(repository, ['diff-files', '--ignore-submodules=dirty'], STRICT),
    listUntracked(),
    overrides,
  ]);

  const { include = [], exclude = [], formerSubmodules = [], sparseEntries, finalEntries = [] } = resolved;
  const isRemoved = ({ status, isRepository }: DiffEntry) => status === 'D' || (status === 'T' && isRepository);
  const removed = [...changes.filter(isRemoved).map(({ path }) => path), ...formerSubmodules];
  await update(['--force-remove'], removed);
  const sparse = (await sparseEntries?.(removed)) ?? [];
  await setIndexEntries(repository, sparse);
  // Git reads a .gitignore from the index only if it has this bit.
  const ignoreFiles = sparse.map(({ path }) => path).filter((path) => /(?:^|\/)\.gitignore$/.test(path));
  await update(['--skip-worktree'], ignoreFiles);
  // Git lists a repository that has replaced a file only after that file is removed from the index.
  const untracked = removed.length + ignoreFiles.length > 0 ? await listUntracked() : initialUntracked;

  const excluded = new Set([...exclude, ...((await resolved.excludeUntracked?.(untracked)) ?? [])]);
  const changed = changes.filter((change) => !isRemoved(change) && !excluded.has(change.path)).map(({ path }) => path);
  const added = untracked.filter((path) => !path.endsWith('/') && !excluded.has(path));
  const paths = [...new Set([...changed, ...added, ...include])];
  await requireWithinSizeLimit(tools, workTree, paths);
  await update(['--add', '--remove', '--replace'], paths);
  await setIndexEntries(repository, finalEntries);
  const nested = untracked.filter((path) => path.endsWith('/')).map((path) => displayPath(path.slice(0, -1)));
  return { tree: await repository.run(['write-tree']), nested };
}

/** Clears an index's skip-worktree and assume-unchanged bits, with which git would not look at those files. */
export async function clearSkipBits(repository: Repository): Promise<void> {
  const entries = splitZ(await repository.run(['ls-files', '-z', '-v'], AS_BYTES));
  const paths = entries.filter((entry) => !entry.startsWith('H')).map((entry) => entry.slice(2));
  if (paths.length === 0) return;
  for (const flag of ['--no-skip-worktree', '--no-assume-unchanged'])
    await repository.run(['update-index', flag, '-z', '--stdin'], { ...AS_BYTES, input: joinZ(paths) });
}

/** The submodules in an index. */
export async function listGitlinks(repository: Repository): Promise<Gitlink[]> {
  const entries = await repository.run(['ls-files', '-z', '--stage']);
  return [...entries.matchAll(/(?<=^|\0)160000 (\w+) 0\t([^\0]+)/g)].map(([, commit = '', path = '']) => ({
    path,
    commit,
  }));
}
