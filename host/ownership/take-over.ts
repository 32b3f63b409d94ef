// A host that has become a launch's owner copies it from the storage. The launch then is like any other whose workspace
// was removed.
import { createReadStream } from 'node:fs';
import { appendFile } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import type { Result } from '../../contract/result.ts';
import type { Home } from '../../system/home.ts';
import { waitingFor, reportWait, type Waiter } from '../../system/waits.ts';
import { promoteCheckpoint } from '../checkpoints/promote.ts';
import type { RunContext } from '../context/run-context.ts';
import { launchLockWait } from '../lifecycle/admit.ts';
import { logSize } from '../records/log.ts';
import { lastRun, type LaunchRecord } from '../records/record.ts';
import { decodeRecord } from '../records/store.ts';
import { ensureHistory } from '../snapshots/history.ts';
import { downloadLaunch } from '../storage/download.ts';
import { keysOf, manifestKey, type Manifest } from '../storage/layout.ts';
import { findStoredLaunch, readManifest, readOwner, type Listing, type StoredLaunch } from '../storage/listing.ts';
import { unreadable } from '../storage/objects/envelope.ts';
import type { Storage } from '../storage/objects/storage.ts';
import { listPendingRemovals } from '../storage/remove.ts';
import type { SharedStorage } from '../storage/shared-storage.ts';
import { notOwner, NotOwnerError } from '../storage/upload.ts';
import { giveUpWhileLocked, lateWorkRef, type GiveUpDependencies } from './give-up.ts';
import { toMovedRecord } from './moved-record.ts';

export type TakeOverDependencies = GiveUpDependencies;

interface Caller extends Waiter {
  signal: AbortSignal;
  /** Temporal's result of the launch's last run, which the storage may not have got. */
  readLastResult: () => Promise<Result | undefined>;
}

const MAX_LOOKUP_MS = 15_000;

/**
 * Makes sure that the host has the current state of a launch that it owns. It does nothing for a launch that the storage
 * does not have, and fails for one that has moved from this host to another.
 */
export async function ensureLaunch(dependencies: TakeOverDependencies, id: string, caller: Caller): Promise<void> {
  const { storage, records, withLaunchLock } = dependencies;
  if (!storage) return;
  const ensure = async () => {
    const record = await records.read(id);
    try {
      const listing = record && (await storage.requireOwner(record));
      if (listing) await fetchLateWork(dependencies, storage, { ...listing, id }, caller.signal);
      if (record) {
        await finishTakeOver(dependencies, id, caller.signal);
        return;
      }
    } catch (error) {
      if (!(error instanceof NotOwnerError)) throw error;
      await giveUpWhileLocked(dependencies, id, caller.signal);
    }
    const launch = await findOwnLaunch(dependencies, storage, id);
    if (!launch) return;
    await reportWait(
      takeOver(dependencies, storage, launch, caller),
      waitingFor(`${id} to be copied from the storage`, caller),
    );
    await fetchLateWork(dependencies, storage, launch, caller.signal);
  };
  await withLaunchLock(id, ensure, launchLockWait(id, caller));
}

/** The stored launch with this id, if this host has ever owned it and has not removed it. Fails if another owns it now. */
export async function findOwnLaunch({ home, hostId }: TakeOverDependencies, storage: SharedStorage, id: string) {
  const launch = await storage.within(MAX_LOOKUP_MS, (objects) => findStoredLaunch(objects, id, hostId));
  if (launch && launch.owner.hostId !== hostId) throw notOwner(id, 'taken over');
  const isRemoved = (await listPendingRemovals(home)).some(({ firstRunId }) => firstRunId === launch?.firstRunId);
  return isRemoved ? undefined : launch;
}

/** The record that a launch's latest manifest has. */
export async function readStoredRecord(storage: Storage, { dataPrefix = '' }: Listing) {
  const manifest = await readManifest(storage, dataPrefix);
  try {
    if (manifest?.record !== undefined) return { manifest, record: decodeRecord(manifest.record) };
  } catch (error) {
    throw unreadable(manifestKey(dataPrefix), `has a record that cannot be read: ${messageOf(error)}`);
  }
  throw unreadable(manifestKey(dataPrefix), 'is missing.');
}

async function takeOver(
  dependencies: TakeOverDependencies,
  shared: SharedStorage,
  launch: StoredLaunch,
  { signal, readLastResult }: Caller,
) {
  const { home, machine, records } = dependencies;
  const { id } = launch;
  const storage = shared.open(signal);
  const { manifest, record } = await readStoredRecord(storage, launch);
  // An earlier attempt may have left files. Until the record is written, they are not a launch.
  await machine.remove(home.launch(id));
  await download(dependencies, storage, openOnHost(dependencies, record, signal), manifest);
  await endLastLine(home, id);
  const store = home.snapshotStore(record.runs[0].request.repo);
  const move = {
    ownerNumber: launch.ownerNumber,
    store,
    savedAt: manifest.savedAt,
    lastResult: await readLastResult(),
  };
  await records.replace(id, () => toMovedRecord(record, move));
  await finishTakeOver(dependencies, id, signal);
}

/** The log may have been uploaded in the middle of a line, and the next run appends to it. */
async function endLastLine(home: Home, id: string): Promise<void> {
  const size = await logSize(home, id);
  if (size > 0 && (await text(createReadStream(home.log(id), { start: size - 1 }))) !== '\n')
    await appendFile(home.log(id), '\n');
}

/** Makes the last checkpoint the snapshot. It is repeated after a crash. */
async function finishTakeOver(dependencies: TakeOverDependencies, id: string, signal: AbortSignal): Promise<void> {
  const record = await dependencies.records.require(id);
  if (record.ownerNumber !== undefined && !record.workspace)
    await promoteCheckpoint(dependencies, openOnHost(dependencies, record, signal));
}

/** Copies the work that former owners have stored since they came back, each under its own ref. */
async function fetchLateWork(
  dependencies: TakeOverDependencies,
  shared: SharedStorage,
  listing: Listing & { id: string },
  signal: AbortSignal,
) {
  const { records, log } = dependencies;
  const storage = shared.open(signal);
  for (const ownerNumber of listing.lateOwners) {
    const run = openOnHost(dependencies, await records.require(listing.id), signal);
    if (run.state.record.lateWork?.some((known) => known.ownerNumber === ownerNumber)) continue;
    try {
      const { host, hostId } = await readOwner(storage, listing, ownerNumber);
      const manifest = await readManifest(storage, keysOf(listing).lateData(ownerNumber));
      const ref = lateWorkRef(listing.id, hostId);
      if (manifest) await download(dependencies, storage, run, manifest, (name) => name === ref);
      await run.state.update((record) => (record.lateWork ??= []).push({ ownerNumber, host, ref }));
    } catch (error) {
      // The launch does not depend on that work.
      if (signal.aborted || !(error instanceof LaunchFailure)) throw error;
      log('warn', `The work of a former owner could not be copied: ${error.message}`, { launch: listing.id });
    }
  }
}

async function download(
  { home, snapshots }: TakeOverDependencies,
  storage: Storage,
  run: RunContext,
  manifest: Manifest,
  isWanted?: (ref: string) => boolean,
): Promise<void> {
  const store = snapshots.open(run);
  await store.whileInUse(() =>
    downloadLaunch(
      { storage, tools: run.onHost, home, launchId: run.state.id, store: store.onHost },
      manifest,
      isWanted,
    ),
  );
  if (manifest.git) await ensureHistory(store, manifest.git.base.commit);
}

function openOnHost({ openRun }: TakeOverDependencies, record: LaunchRecord, signal: AbortSignal): RunContext {
  return openRun(record, lastRun(record).id, { signal, isOnHost: true, defaultErrorCode: 'STORAGE_UNREADABLE' });
}
