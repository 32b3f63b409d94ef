import { join } from 'node:path';
import type { Home } from '../../system/home.ts';
import type { RunContext } from '../context/run-context.ts';
import { recordCapturedWork } from '../delivery/record-work.ts';
import { treeOf } from '../git/repository.ts';
import { checkpointOf } from '../records/record.ts';
import { checkoutOf } from '../records/run-state.ts';
import { checkpointFolderName, checkpointFoldersToKeep } from '../snapshots/checkpoint-folders.ts';
import { openLayeredStore } from '../snapshots/layered-store.ts';
import { captureWork, type CapturedWork } from '../snapshots/snapshot.ts';
import type { SnapshotStore, SnapshotStores } from '../snapshots/store.ts';
import { findMountPoints } from './mount-points.ts';

export interface TakeDependencies {
  home: Home;
  snapshots: Pick<SnapshotStores, 'open'>;
  /** The secrets that the worker knows. */
  secrets: () => string[];
}

/**
 * Saves the workspace as the launch's latest checkpoint, unless it is as it was at the last checkpoint or snapshot.
 * Returns whether it has changed. It contacts no remote, and changes nothing in the workspace.
 */
export async function takeCheckpoint({ home, snapshots, secrets }: TakeDependencies, run: RunContext) {
  const { state } = run;
  const { id, runId, record } = state;
  const takenAt = Date.now();
  const number = (record.checkpoint?.number ?? -1) + 1;
  const name = checkpointFolderName(number);
  const [onHost, onMachine] = [home.checkpoints(id), folderOnMachine(run)];
  const layered = openLayeredStore(snapshots, run, { onHost: join(onHost, name), onMachine: join(onMachine, name) });

  const latest = checkpointOf(record)?.snapshot ?? record.snapshot;
  // A remote machine that was recreated has lost its folder.
  const hasPrevious = name === checkpointFolderName(number - 1) && (await run.machine.kindOf(layered.staging.gitDir));
  const previousTree = hasPrevious ? checkpointOf(record)?.snapshot.tree : undefined;
  const store: SnapshotStore = {
    ...layered,
    saveTree: (tree) => (tree === previousTree ? Promise.resolve() : layered.saveTree(tree, previousTree)),
  };

  const captured = await captureWork(run, store, {
    excludeUntracked: (paths) => findMountPoints(run, paths, run.signal),
  });
  const { head } = checkoutOf(state);
  const saved = latest ?? { tree: await treeOf(store.onHost.repository, head), work: { heads: [head] } };
  if (isSame(captured, saved)) return false;

  const snapshot = await recordCapturedWork(run, store, captured, { name: `checkpoint-${number}`, secrets: secrets() });
  await state.update((changed) => {
    const checkpoint = { runId, takenAt };
    changed.checkpoint = { number, snapshot: { ...snapshot, checkpoint }, follows: record.snapshot?.commit };
  });
  if (name !== checkpointFolderName(number - 1)) await removeFolders(home, run, checkpointFoldersToKeep(number));
  return true;
}

/** Removes a launch's checkpoints once a snapshot has made them out of date. */
export async function dropCheckpoints(home: Home, run: RunContext): Promise<void> {
  const { id, record } = run.state;
  if (checkpointOf(record) || !(await run.onHost.machine.kindOf(home.checkpoints(id)))) return;
  await run.state.update((changed) => delete changed.checkpoint);
  await removeFolders(home, run, []);
}

function isSame({ tree, work }: CapturedWork, saved: { tree: string; work?: { heads: string[] } }): boolean {
  return tree === saved.tree && work.heads.join() === saved.work?.heads.join();
}

/** On the worker's host, this is the same folder as the host's own. */
function folderOnMachine({ location }: RunContext): string {
  return join(location.scratch, 'checkpoints');
}

async function removeFolders(home: Home, run: RunContext, kept: string[]): Promise<void> {
  const folders = [
    { machine: run.onHost.machine, folder: home.checkpoints(run.state.id) },
    { machine: run.machine, folder: folderOnMachine(run) },
  ];
  for (const { machine, folder } of folders) {
    if (kept.length === 0) await machine.remove(folder);
    for (const name of (await machine.list(folder)) ?? [])
      if (!kept.includes(name)) await machine.remove(join(folder, name));
  }
}
