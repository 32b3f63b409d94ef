import { join } from 'node:path';
import type { RunContext } from '../context/run-context.ts';
import { gitFoldersOf, isBehindLink } from '../git/folders.ts';
import { changedSubmodules } from '../git/inspect.ts';
import { fromBytes, rawDiff, toBytes, writeWorkingTree } from '../git/working-tree.ts';
import { checkoutOf } from '../records/run-state.ts';
import { ensureBaseline, untouchedFilteredFiles, withIndexCopy, type BaselineContext } from './baseline.ts';
import type { SnapshotStore } from './store.ts';

export type CaptureContext = BaselineContext & Pick<RunContext, 'report' | 'signal'>;

export interface CapturedTree {
  tree: string;
  /** Nested repositories and changed submodules, whose work the tree does not hold. */
  omitted: string[];
}

/** Writes the workspace's current files as a tree in the host's store. It changes nothing in the workspace. */
export async function captureTree(run: CaptureContext, store: SnapshotStore): Promise<CapturedTree> {
  if ((await run.machine.kindOf(run.workspace)) !== 'folder') throw new Error('the workspace is gone.');
  const { index, submodules } = await ensureBaseline(run, store);
  // A changed submodule keeps its old pointer, because only the workspace may have the new commit.
  const changed = await changedSubmodules(run, run.workspace, submodules);
  const copiedIn = run.state.record.workspace?.copied ?? [];
  const exclude = [...copiedIn, ...changed, ...(await untouchedFilteredFiles(run, store))].map(toBytes);
  const findOverrides = async () => ({ exclude, include: await filesAddedToIndex(run, store) });
  const { tree, nested } = await withIndexCopy(run, store, index, (repository) =>
    writeWorkingTree(repository, findOverrides()),
  );
  if (!/^[\da-f]{40,64}$/.test(tree)) throw new Error('git gave no tree.');
  await store.saveTree(tree);
  return { tree, omitted: [...nested, ...changed] };
}

/** The files that the workspace's own index has and `head` lacks. Git tracks those even if they are ignored. */
async function filesAddedToIndex(run: CaptureContext, store: SnapshotStore): Promise<string[]> {
  const { machine, workspace, report } = run;
  const folders = await gitFoldersOf(machine, workspace);
  if (!folders || (await machine.kindOf(join(folders.gitDir, 'index'))) !== 'file') return [];
  const repository = store.staging.with({
    workTree: workspace,
    env: { GIT_INDEX_FILE: join(folders.gitDir, 'index') },
  });
  const { head } = checkoutOf(run.state);
  const added = await rawDiff(repository, ['diff-index', '--cached', '--diff-filter=AU', head]).catch(() => {
    run.signal.throwIfAborted();
    report.warn(
      "The workspace's index cannot be read, so the snapshot lacks any ignored file that was added by force.",
    );
    return [];
  });
  const present = [];
  for (const { path } of added) {
    const kind = await machine.kindOf(join(workspace, fromBytes(path))).catch(() => undefined);
    if ((kind === 'file' || kind === 'link') && !(await isBehindLink(machine, workspace, fromBytes(path))))
      present.push(path);
  }
  return present;
}
