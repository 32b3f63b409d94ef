import { commandLine } from '../../contract/command-line.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { GitFailure } from '../git/failure.ts';
import { lfsObjectPath, newLfsObjects } from '../git/lfs.ts';
import { isLfsFileIntact } from '../git/transfer.ts';
import type { LaunchRecord, SnapshotRecord } from '../records/record.ts';
import type { SnapshotStore } from './store.ts';

/**
 * Reads what a tree adds to `head` back from the store, and checks each object against its id. Git takes a damaged
 * object that is already there for a copy of the file. With `isWhole`, it reads all of the tree, and its new LFS files.
 */
export async function readBack({ onHost }: SnapshotStore, tree: string, head: string, isWhole: boolean): Promise<void> {
  const { repository, machine, gitDir } = onHost;
  const revisions = isWhole ? [tree] : [tree, `^${head}^{tree}`];
  await repository.run(['rev-list', '--objects', '--verify-objects', '--quiet', ...revisions], {
    failsOn: /^error: /m,
  });
  for (const oid of isWhole ? await newLfsObjects(repository, head, tree) : []) {
    const path = lfsObjectPath(gitDir, oid);
    if (!(await machine.kindOf(path)) || (await isLfsFileIntact(onHost, oid))) continue;
    await machine.remove(path);
    throw new GitFailure('SNAPSHOT_FAILED', `The LFS file ${oid} is damaged in the snapshot store.`);
  }
}

/** Whether the store has a snapshot's commit and its parent, with all of their files. */
export async function isInStore({ onHost }: SnapshotStore, commit: string): Promise<boolean> {
  return (
    (await onHost.repository.runIgnoringFailure(['rev-list', '--objects', '--quiet', '--max-count=2', commit])) !==
    undefined
  );
}

/** Fails with `NO_SNAPSHOT` unless the store has all of the launch's snapshot, if need be after a repair. */
export async function requireInStore(store: SnapshotStore, { id, workspace }: LaunchRecord, snapshot: SnapshotRecord) {
  const { commit, repo } = snapshot;
  if (await isInStore(store, commit)) return;
  await store.repair();
  if (await isInStore(store, commit)) return;
  const hint =
    workspace?.state === 'ready'
      ? `\`${commandLine('snapshot', id)}\` takes it again, if ${workspace.path} still exists.`
      : 'Its workspace is gone too. Restore the store from a backup, or start a new launch.';
  throw new LaunchFailure('NO_SNAPSHOT', `The snapshot ${commit} is missing from ${repo}, or is damaged there.`, {
    hint,
  });
}

/** The launch's last snapshot. Fails if there is none, or if the workspace has work that a failed snapshot missed. */
export async function requireSnapshot(store: SnapshotStore, record: LaunchRecord): Promise<SnapshotRecord> {
  if (!record.snapshot || record.workspace?.isUnsaved) throw noSnapshot(record);
  await requireInStore(store, record, record.snapshot);
  return record.snapshot;
}

export function noSnapshot({ id, workspace }: LaunchRecord): LaunchFailure {
  return workspace?.isUnsaved
    ? new LaunchFailure('NO_SNAPSHOT', `The last snapshot of ${id} failed, so its work is only in ${workspace.path}.`, {
        hint: `Fix the cause, then run \`${commandLine('snapshot', id)}\` to record it.`,
      })
    : new LaunchFailure('NO_SNAPSHOT', `The launch ${id} has no snapshot: no agent has run in it.`, {
        hint: `\`${commandLine('status', id)}\` says why.`,
      });
}
