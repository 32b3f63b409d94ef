// When a workspace is lost, its last checkpoint becomes the launch's snapshot.
import { join } from 'node:path';
import { describeCheckpoint, nameCheckpoint } from '../../contract/checkpoint.ts';
import { snapshotSchema } from '../../contract/result.ts';
import type { Home } from '../../system/home.ts';
import type { RunContext } from '../context/run-context.ts';
import { lfsObjectsInCommits } from '../git/lfs.ts';
import { alternatesEnvironment, importObjects, packFolderOf, packObjects } from '../git/objects.ts';
import { excluding } from '../git/repository.ts';
import { transferLfsFiles } from '../git/transfer.ts';
import { MachineGoneError } from '../machines/link.ts';
import { checkpointOf } from '../records/record.ts';
import { checkoutOf } from '../records/run-state.ts';
import { checkpointRepositories } from '../snapshots/checkpoint-folders.ts';
import { ensureHistory } from '../snapshots/history.ts';
import { readBack } from '../snapshots/read-back.ts';
import type { SnapshotStores } from '../snapshots/store.ts';
import { launchRef, SNAPSHOT_REFS } from '../snapshots/store-repository.ts';

export interface PromoteDependencies {
  home: Home;
  snapshots: Pick<SnapshotStores, 'open'>;
}

/** Makes the latest checkpoint the launch's snapshot, unless a snapshot was taken after it. It needs only the host. */
export async function promoteCheckpoint({ home, snapshots }: PromoteDependencies, context: RunContext): Promise<void> {
  const run = context.reopen({ isOnHost: true });
  const { state, machine } = run;
  const { snapshot } = checkpointOf(state.record) ?? {};
  if (!snapshot) return;
  const store = snapshots.open(run);
  const { onHost, history } = store;
  const { head } = checkoutOf(state);
  const sources = checkpointRepositories(home, state.record);
  const agentCommits = (snapshot.work?.heads ?? []).filter((commit) => commit !== head);
  const ref = launchRef(SNAPSHOT_REFS, state.id, `${snapshot.checkpoint?.runId ?? state.runId}-checkpoint`);

  await store.whileInUse(async () => {
    await importObjects(onHost, sources, [snapshot.commit, ...excluding([head])]);
    await readBack(store, snapshot.tree, head, false);
    await onHost.pin(ref, snapshot.commit);
    if (agentCommits.length > 0) {
      await ensureHistory(store, head);
      const options = { env: alternatesEnvironment(sources), allowMissing: true };
      const pack = join(packFolderOf(history.gitDir), 'pack');
      await packObjects(history.repository, pack, [...agentCommits, ...excluding([head])], options);
    }
    const { repository } = agentCommits.length > 0 ? history : onHost;
    const oids = await lfsObjectsInCommits(repository, [snapshot.commit, ...agentCommits, ...excluding([head])]);
    for (const gitDir of sources) await transferLfsFiles({ machine, gitDir }, onHost, oids);
  });
  await state.update((record) => {
    // With no run id, a real snapshot still replaces it if the workspace turns up again.
    record.snapshot = { ...snapshot, ref, repo: onHost.gitDir, runId: '' };
    delete record.checkpoint;
    delete record.workspace?.isUnsaved;
  });
  await machine.remove(home.checkpoints(state.id));
}

/** Promotes the run's last checkpoint, and adds it to the result. Returns false if the run has none. */
export async function fallBackOnCheckpoint(dependencies: PromoteDependencies, run: RunContext): Promise<boolean> {
  await promoteCheckpoint(dependencies, run);
  const { state, report } = run;
  const { snapshot } = state.record;
  if (snapshot?.checkpoint?.runId !== state.runId) return false;
  await state.update((record) => delete record.workspace?.isUnsaved);
  const checkpoint = describeCheckpoint(snapshot.checkpoint.takenAt, Date.now());
  report.add({ snapshot: snapshotSchema.parse(snapshot), checkpoint });
  report.warn(`The snapshot is ${nameCheckpoint(checkpoint)}. It lacks any later change.`);
  return true;
}

/** Whether the workspace's folder, or its whole machine, no longer exists. */
export function isWorkspaceLost({ machine, workspace }: RunContext): Promise<boolean> {
  return machine.kindOf(workspace).then(
    (kind) => kind !== 'folder',
    (error: unknown) => error instanceof MachineGoneError,
  );
}
