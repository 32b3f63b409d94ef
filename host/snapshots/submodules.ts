import { join } from 'node:path';
import type { RunContext, WorkspaceTools } from '../context/run-context.ts';
import { GITLINK_MODE, rawDiff, type DiffEntry, type TreeEntry } from '../git/diff.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { inspectSubmodule } from '../git/inspect.ts';
import { alternatesEnvironment } from '../git/objects.ts';
import { fromBytes, toBytes } from '../git/paths.ts';
import type { Gitlink } from '../git/working-tree.ts';
import { checkoutOf } from '../records/run-state.ts';
import type { SnapshotStore } from './store.ts';

type SubmodulesContext = WorkspaceTools & Pick<RunContext, 'state'>;

/** Whether a submodule's remote has this commit. A pointer to any other commit would be of no use to anyone. */
export type IsPublished = (submodule: Gitlink) => Promise<boolean>;

export interface SubmoduleChanges {
  /** The submodules whose pointer the tree must move or add. */
  entries: TreeEntry[];
  /** The submodules of `head` that the workspace's index no longer has. */
  removed: string[];
  /** The submodules that hold work which the tree cannot. */
  omitted: string[];
  /** Every submodule that `head` or the workspace's index has, except those that ordinary files have replaced. */
  paths: string[];
}

interface SubmoduleSources {
  atHead: Gitlink[];
  /** How the workspace's index differs from `head`. */
  indexChanges: DiffEntry[];
  isPublished: IsPublished;
}

/** Compares the workspace's submodules with those of `head`. */
export async function findSubmoduleChanges(
  run: SubmodulesContext,
  store: SnapshotStore,
  { atHead, indexChanges, isPublished }: SubmoduleSources,
): Promise<SubmoduleChanges> {
  const original = new Map(atHead.map(({ path, commit }) => [path, commit]));
  const staged = new Map(
    indexChanges.flatMap((entry) => (entry.isRepository ? [[fromBytes(entry.path), entry.id]] : [])),
  );
  const removed = indexChanges
    .filter(({ status, before }) => 'DT'.includes(status) && before.mode === GITLINK_MODE)
    .map(({ path }) => fromBytes(path));
  const changes: SubmoduleChanges = { entries: [], removed, omitted: [], paths: [] };

  for (const path of new Set([...original.keys(), ...staged.keys()])) {
    const folder = join(run.workspace, path);
    const isRemoved = removed.includes(path);
    if (isRemoved && !(await isRepository(run, folder))) continue;
    changes.paths.push(path);

    const { head, hasWork } = await inspectSubmodule(run, folder);
    const inIndex = staged.get(path);
    // A merge moves the pointer in the index, and leaves the submodule's folder at an earlier commit.
    const isFolderMoved =
      head !== undefined &&
      head !== original.get(path) &&
      (head === inIndex || !(await wasCommitted(run, store, { path, commit: head })));
    const wanted = isFolderMoved ? head : inIndex;
    // A local commit on top of a move must not take that move back.
    const previous = run.state.record.snapshot?.work?.submodules.find((known) => known.path === path)?.commit;
    const candidates = isRemoved || wanted === undefined ? [] : isFolderMoved ? [head, inIndex, previous] : [wanted];
    const commit = await firstPublished(path, candidates, isPublished);
    if (commit !== undefined) changes.entries.push({ path: toBytes(path), mode: GITLINK_MODE, id: commit });
    if (hasWork || commit !== wanted) changes.omitted.push(path);
  }
  return changes;
}

async function isRepository({ machine }: WorkspaceTools, folder: string): Promise<boolean> {
  return (await machine.kindOf(folder)) === 'folder' && (await gitFoldersOf(machine, folder)) !== undefined;
}

async function firstPublished(path: string, commits: (string | undefined)[], isPublished: IsPublished) {
  for (const commit of new Set(commits)) if (commit && (await isPublished({ path, commit }))) return commit;
  return undefined;
}

/** Whether one of the workspace's commits since the launch's head set a submodule to this commit. */
async function wasCommitted(run: SubmodulesContext, store: SnapshotStore, { path, commit }: Gitlink) {
  const { git, machine, workspace } = run;
  const { head } = checkoutOf(run.state);
  const tip = await git.workTree(workspace).runIgnoringFailure(['rev-parse', '--verify', '--quiet', 'HEAD^{commit}']);
  const folders = await gitFoldersOf(machine, workspace);
  if (!folders || tip === undefined || tip === head) return false;
  const repository = store.staging.with({ env: alternatesEnvironment([folders.common]) });
  const pathspec = ['--', `:(literal)${path}`];
  const commits = await repository.runIgnoringFailure(['rev-list', '--full-history', tip, `^${head}`, ...pathspec]);
  if (!commits) return false;
  const diff = ['diff-tree', '-r', '-m', '--no-commit-id', '--stdin', ...pathspec];
  return (await rawDiff(repository, diff, { input: `${commits}\n` })).some(({ id }) => id === commit);
}
