import { commandLine } from '../../contract/command-line.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import type { RunContext } from '../context/run-context.ts';
import { findRenamesByCase, findShadowedPaths } from '../git/case-collisions.ts';
import type { Repository } from '../git/git.ts';
import { fromBytes, toBytes } from '../git/paths.ts';
import { writeWorkingTree, type Gitlink, type PathOverrides } from '../git/working-tree.ts';
import type { RunState } from '../records/run-state.ts';
import { ensureBaseline, withIndexCopy } from './baseline.ts';
import type { BaselineContext } from './baseline-files.ts';
import { untouchedFilteredFiles } from './filtered-files.ts';
import { NOTICE_PRESENT_FILES, unskipTouched } from './sparse-baseline.ts';
import type { SnapshotStore } from './store.ts';
import { findSubmoduleChanges, type IsPublished } from './submodules.ts';
import { readWorkspaceIndex, type FetchBlobs } from './workspace-index.ts';

export type CaptureContext = BaselineContext & Pick<RunContext, 'report' | 'signal'>;

export interface CapturedTree {
  tree: string;
  /** Nested repositories and submodules with work that the tree does not hold. */
  omitted: string[];
  /** The submodules that the tree has at another commit than `head`. */
  submodules: Gitlink[];
  /** The paths, as bytes, that are unmerged in the workspace's index. */
  unmerged: string[];
}

/** Without `isPublished` and `fetchBlobs`, a capture contacts no remote. */
export interface CaptureOptions extends Pick<PathOverrides, 'excludeUntracked'> {
  isPublished?: IsPublished;
  fetchBlobs?: FetchBlobs;
}

/**
 * Writes the workspace's current files as a tree in the host's store. It changes nothing in the workspace. Without
 * `isPublished`, a moved submodule is in the tree only if the last snapshot has it at the same commit.
 */
export async function captureTree(
  run: CaptureContext,
  store: SnapshotStore,
  options: CaptureOptions = {},
): Promise<CapturedTree> {
  const { machine, workspace } = run;
  const isPublished: IsPublished =
    options.isPublished ?? ((submodule) => Promise.resolve(isInLastSnapshot(run.state, submodule)));
  await requireWorkspace(run);
  const baseline = await ensureBaseline(run, store);

  const { sparse } = run.state.request;

  const capture = async (repository: Repository) => {
    const inspect = async () => {
      const index = await readWorkspaceIndex(run, store, options.fetchBlobs);
      const sources = { atHead: baseline.submodules, indexChanges: index.changes, isPublished };
      const submodules = await findSubmoduleChanges(run, store, sources);
      const copiedIn = run.state.record.workspace?.copied ?? [];
      const unchanged = [...copiedIn, ...submodules.paths, ...(await untouchedFilteredFiles(run, store))];
      const overrides: PathOverrides = {
        include: index.addedFiles,
        exclude: [...unchanged.map(toBytes), ...(await findShadowedPaths(machine, workspace, repository))],
        excludeUntracked: options.excludeUntracked,
        formerSubmodules: submodules.removed.map(toBytes),
        sparseEntries: index.sparseEntries,
        finalEntries: [...submodules.entries, ...(await findRenamesByCase(machine, workspace, index.changes))],
      };
      return { index, submodules, overrides };
    };
    // The workspace's index and submodules are read while git compares the files.
    const inspection = inspect();
    if (sparse) await unskipTouched(repository, (await inspection).index, sparse);
    const overrides = inspection.then((it) => it.overrides);
    return { ...(await writeWorkingTree(run, { repository, workTree: workspace }, overrides)), ...(await inspection) };
  };
  const captured = await withIndexCopy(run, store, baseline.index, capture, sparse && NOTICE_PRESENT_FILES);

  const { tree, nested, index, submodules } = captured;
  if (!/^[\da-f]{40,64}$/.test(tree)) throw new Error('git gave no tree.');
  await store.saveTree(tree);
  return {
    tree,
    omitted: [...nested.filter((path) => !submodules.paths.includes(path)), ...submodules.omitted],
    submodules: submodules.entries.map(({ path, id }) => ({ path: fromBytes(path), commit: id })),
    unmerged: index.changes.flatMap(({ path, status }) => (status === 'U' ? [path] : [])),
  };
}

export async function requireWorkspace({ machine, workspace, state }: BaselineContext): Promise<void> {
  // Its files belong to the old head. Recorded on the new one, they would undo the commits in between.
  if (state.record.workspace?.pendingSync) {
    throw new LaunchFailure('NO_WORKSPACE', 'A sync has not finished updating the workspace.', {
      hint: `\`${commandLine('resume', state.id)}\` finishes it. The merged work is the launch's snapshot already.`,
    });
  }
  if ((await machine.kindOf(workspace)) === 'folder') return;
  throw new LaunchFailure('NO_WORKSPACE', `The workspace is gone: ${workspace} is not a folder.`, {
    hint: 'A resume creates it again, from the last snapshot if there is one.',
  });
}

export function isInLastSnapshot({ record }: Pick<RunState, 'record'>, { path, commit }: Gitlink): boolean {
  return record.snapshot?.work?.submodules.some((known) => known.path === path && known.commit === commit) ?? false;
}
