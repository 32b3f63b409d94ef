// A host that comes back may find that its launch was taken over, or removed. It stops the agent, keeps the work under a
// ref of its own, and forgets the launch.
import { join } from 'node:path';
import { messageOf } from '../../contract/failure.ts';
import type { Home } from '../../system/home.ts';
import type { KeyedMutex } from '../../system/keyed-mutex.ts';
import { launchName } from '../../system/launch-name.ts';
import type { Machine } from '../../system/machine.ts';
import { unlessAborted } from '../../system/promises.ts';
import type { OpenRun, RunContext } from '../context/run-context.ts';
import { copyObjects } from '../git/objects.ts';
import { launchLockWait } from '../lifecycle/admit.ts';
import type { RunCloser } from '../lifecycle/close.ts';
import { deleteLaunchFolder, type DeleteDependencies } from '../lifecycle/delete-launch.ts';
import type { HostIdentity } from '../lifecycle/run-input.ts';
import { lastRun } from '../records/record.ts';
import { userCheckoutOf } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import type { Log } from '../runtime/log.ts';
import { launchRef, SNAPSHOT_REFS } from '../snapshots/store-repository.ts';
import type { SnapshotStores } from '../snapshots/store.ts';
import { previewTree } from '../snapshots/temporary-store.ts';
import { launchKeyOf } from '../storage/layout.ts';
import { listLaunch } from '../storage/listing.ts';
import { noteRemoval } from '../storage/remove.ts';
import type { SharedStorage } from '../storage/shared-storage.ts';
import { NotOwnerError } from '../storage/upload.ts';
import { removeWorkspace, type RemovalDependencies } from '../workspaces/release.ts';

export interface GiveUpDependencies extends HostIdentity, RemovalDependencies, DeleteDependencies {
  home: Home;
  machine: Machine;
  records: RecordStore;
  storage: SharedStorage | undefined;
  snapshots: Pick<SnapshotStores, 'open'>;
  closer: Pick<RunCloser, 'closeAbandoned'>;
  openRun: OpenRun;
  withLaunchLock: KeyedMutex;
  log: Log;
}

export function lateWorkRef(launchId: string, hostId: string): string {
  return launchRef(SNAPSHOT_REFS, launchId, `host-${hostId}`);
}

/** Gives a launch up if the storage names another owner, or if `wasRemoved` says that another host has removed it. */
export function giveUpUnlessOwner(
  dependencies: GiveUpDependencies,
  id: string,
  { signal, wasRemoved }: { signal: AbortSignal; wasRemoved?: (runId: string) => Promise<boolean> },
): Promise<void> {
  const { records, storage, withLaunchLock } = dependencies;
  const check = async () => {
    const record = await records.read(id).catch(() => undefined);
    if (!record) return;
    try {
      await storage?.requireOwner(record);
      if (!(await wasRemoved?.(lastRun(record).id))) return;
      // The host that removed it had not found it in the storage.
      if (storage) await noteRemoval(dependencies.home, launchKeyOf(record));
    } catch (error) {
      if (!(error instanceof NotOwnerError)) throw error;
    }
    await giveUpWhileLocked(dependencies, id, signal);
    storage?.request(id);
  };
  return withLaunchLock(id, check, launchLockWait(id, { signal }));
}

/** The caller must hold the launch's lock. */
export async function giveUpWhileLocked(dependencies: GiveUpDependencies, id: string, signal: AbortSignal) {
  const { records, closer, openRun, snapshots, storage, hostId, log } = dependencies;
  await unlessAborted(closer.closeAbandoned(id, lastRun(await records.require(id))), signal);
  const record = await records.require(id);
  const run = openRun(record, lastRun(record).id, { signal, defaultErrorCode: 'CLEANUP_FAILED' });
  const { snapshot } = record;
  const ref = lateWorkRef(id, hostId);
  await storage?.cancelUploads(id);
  if (snapshot) await snapshots.open(run).onHost.pin(ref, snapshot.commit);
  if (snapshot && (await storage?.hasPendingWork(record))) {
    const { isRemoved, ownerNumber } = (storage && (await listLaunch(storage.open(signal), launchKeyOf(record)))) ?? {};
    if (ownerNumber && !isRemoved) await storage?.uploadLateWork(record, signal);
  }
  const kept = await releaseOrKeepWorkspace(dependencies, run);
  await storage?.cancelUploads(id);
  await deleteLaunchFolder(dependencies, id);
  const notes = [
    snapshot && `Its work is under ${ref} in ${snapshot.repo}.`,
    kept && `Its workspace is kept in ${kept}.`,
  ];
  log('warn', ['The launch is no longer on this host.', ...notes].filter(Boolean).join(' '), { launch: id });
}

/** Removes the workspace if the snapshot has all of it. Otherwise returns where it is kept. */
async function releaseOrKeepWorkspace(dependencies: GiveUpDependencies, run: RunContext): Promise<string | undefined> {
  const { home, machine, snapshots, log } = dependencies;
  const { id, runId, record, request } = run.state;
  const { workspace, snapshot, remote } = record;
  if (!workspace || workspace.state === 'removed') return undefined;
  // A worktree is the user's, and no resume will need its folder.
  if (userCheckoutOf(request) !== undefined) return workspace.path;
  try {
    const live = workspace.worked && workspace.state !== 'removing' ? await previewTree(snapshots, run) : undefined;
    if (!live || (live.tree === snapshot?.tree && live.omitted.length === 0)) {
      await removeWorkspace(dependencies, run, { supervisorId: `${runId}-give-up`, force: true });
      return undefined;
    }
  } catch (error) {
    run.signal.throwIfAborted();
    log('warn', `The workspace was not removed: ${messageOf(error)}`, { launch: id });
  }
  if (remote) return `${workspace.path} on ${remote.name}, until the next gc`;
  if (!(await machine.kindOf(workspace.path))) return undefined;
  // The launch may come back to this host, and then needs that path.
  const path = join(home.abandoned, `${launchName(id)}-${runId}`);
  await machine.makeFolder(home.abandoned);
  await machine.move(workspace.path, path);
  const shared = await run.sharedHistory.find();
  if (shared !== undefined && (await machine.kindOf(join(path, '.git'))) === 'folder') {
    await copyObjects(machine, shared, join(path, '.git'));
    await machine.remove(join(path, '.git/objects/info/alternates'));
  }
  await run.sharedHistory.remove();
  return path;
}
