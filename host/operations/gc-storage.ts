// Each host's `gc` removes its own launches, from the storage too. This covers the launches of hosts that are gone.
import { milliseconds } from '../../contract/duration.ts';
import { messageOf } from '../../contract/failure.ts';
import type { Collected, GcOptions } from '../../contract/operations.ts';
import { shorten } from '../../contract/text.ts';
import { launchName } from '../../system/launch-name.ts';
import type { HostIdentity } from '../lifecycle/run-input.ts';
import { readStoredRecord } from '../ownership/take-over.ts';
import { checkpointOf, lastRun } from '../records/record.ts';
import { claimLaunch, listLaunches, readOwner, type Listing } from '../storage/listing.ts';
import type { Storage } from '../storage/objects/storage.ts';
import { DEFAULT_GC_AGE, isDelivered, ONLY_COPY, tooRecent } from './reason-to-keep.ts';

interface StorageGc extends HostIdentity {
  storage: Storage;
  /** The launches that this host has on its disk, and so has sorted already. */
  localIds: string[];
  isGone: (hostId: string) => Promise<boolean>;
  isRunning: (launchId: string) => Promise<boolean>;
}

/** Sorts the stored launches that no host has into those to remove and those to keep. This host claims the former. */
export async function planStorageGc(gc: StorageGc, options: GcOptions): Promise<Pick<Collected, 'removed' | 'kept'>> {
  const { storage, hostId, hostName, localIds } = gc;
  const plan: Pick<Collected, 'removed' | 'kept'> = { removed: [], kept: [] };
  const goneHosts = new Map<string, boolean>();

  async function sort(listing: Listing): Promise<void> {
    const owner = await readOwner(storage, listing, listing.ownerNumber);
    const isOwn = owner.hostId === hostId;
    if (!isOwn && !goneHosts.has(owner.hostId)) goneHosts.set(owner.hostId, await gc.isGone(owner.hostId));
    if (!isOwn && !goneHosts.get(owner.hostId)) return;
    const stored = await readStoredRecord(storage, listing);
    const { id } = stored.record;
    const reason = (await gc.isRunning(id)) ? 'It is running.' : findReasonToKeep(stored, options);
    if (reason !== undefined) plan.kept.push({ id, reason });
    else if (isOwn || options.dryRun) plan.removed.push(id);
    else if ((await claimLaunch(storage, { ...listing, id, owner }, { hostId, host: hostName })).hostId === hostId)
      plan.removed.push(id);
  }

  const localNames = new Set(localIds.map(launchName));
  const launches = (await listLaunches(storage)).filter(({ isRemoved, dataPrefix }) => !isRemoved && dataPrefix);
  for (const listing of launches) {
    const { name } = listing;
    if (localNames.has(name)) continue;
    // A removal goes by the id, so it could hit the wrong one.
    if (launches.some((other) => other.name === name && other !== listing)) continue;
    await sort(listing).catch((error: unknown) => plan.kept.push({ id: name, reason: shorten(messageOf(error), 300) }));
  }
  return plan;
}

function findReasonToKeep(
  { manifest, record }: Awaited<ReturnType<typeof readStoredRecord>>,
  options: GcOptions,
): string | undefined {
  const { olderThan = DEFAULT_GC_AGE, snapshots: dropsSnapshots } = options;
  if (Date.now() - (lastRun(record).end?.at ?? manifest.savedAt) < milliseconds(olderThan)) return tooRecent(olderThan);
  const snapshot = checkpointOf(record)?.snapshot ?? record.snapshot;
  return dropsSnapshots || isDelivered(record, snapshot) ? undefined : ONLY_COPY;
}
