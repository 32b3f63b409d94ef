// `gc` runs on every host. One of them also removes the stored launches of hosts that are gone.
import { milliseconds } from '../contract/duration.ts';
import { messageOf } from '../contract/failure.ts';
import type { HostStatus } from '../contract/host-status.ts';
import type { Collected, GcOptions } from '../contract/operations.ts';
import { shorten } from '../contract/text.ts';
import type { Host } from '../host/host.ts';
import { planStorageGc } from '../host/operations/gc-storage.ts';
import { MAX_LISTED_LAUNCHES } from '../host/operations/gc.ts';
import { DEFAULT_GC_AGE } from '../host/operations/reason-to-keep.ts';
import { dropStoredSnapshots } from '../host/storage/remove.ts';
import type { Fleet } from './fleet.ts';

interface Gc {
  options: GcOptions;
  signal: AbortSignal;
}

/** Adds the launches of hosts that are gone to this host's plan. */
export async function withGoneHosts(
  host: Host,
  fleet: Fleet,
  plan: Collected,
  { options, signal }: Gc,
): Promise<Collected> {
  try {
    const storage = await openIfCleaner(host, fleet, signal);
    if (!storage) return plan;
    const stored = await planStorageGc(
      {
        ...{ storage, hostId: host.hostId, hostName: host.hostName, localIds: await host.records.ids() },
        isGone: async (hostId) => ((await fleet.statusOf(hostId))?.state ?? 'gone') === 'gone',
        isRunning: async (id) => (await fleet.openRunOf(id)) !== undefined,
      },
      options,
    );
    const [removed, kept] = [
      [...plan.removed, ...stored.removed],
      [...plan.kept, ...stored.kept],
    ];
    const hasMore = plan.hasMore || Math.max(removed.length, kept.length) > MAX_LISTED_LAUNCHES;
    return {
      ...plan,
      removed: removed.slice(0, MAX_LISTED_LAUNCHES),
      kept: kept.slice(0, MAX_LISTED_LAUNCHES),
      hasMore,
    };
  } catch (error) {
    signal.throwIfAborted();
    return { ...plan, kept: [...plan.kept, notCleaned(error)] };
  }
}

/** Drops the stored snapshots of removed launches, and adds them to those that this host has dropped. */
export async function withStoredSnapshots(
  host: Host,
  fleet: Fleet,
  dropped: { refs: string[]; kept: Collected['kept'] },
  { options: { olderThan = DEFAULT_GC_AGE, dryRun = false }, removedIds, signal }: Gc & { removedIds: string[] },
): Promise<typeof dropped> {
  try {
    const storage = await openIfCleaner(host, fleet, signal);
    const cutoff = Date.now() - milliseconds(olderThan);
    const refs = storage ? await dropStoredSnapshots(storage, { cutoff, dryRun, removedIds }) : [];
    return { ...dropped, refs: [...new Set([...dropped.refs, ...refs])] };
  } catch (error) {
    signal.throwIfAborted();
    return { ...dropped, kept: [...dropped.kept, notCleaned(error)] };
  }
}

/** Of the hosts that are up and share a storage, the one with the lowest id cleans it. */
async function openIfCleaner({ storage, hostId }: Host, fleet: Fleet, signal: AbortSignal) {
  if (!storage) return undefined;
  const isBefore = ({ id, storage: theirs }: HostStatus) => id < hostId && theirs?.name === storage.name;
  return (await fleet.hostsThatAreUp()).some(isBefore) ? undefined : storage.open(signal);
}

function notCleaned(error: unknown): Collected['kept'][number] {
  return { id: 'storage', reason: shorten(`It could not be cleaned: ${messageOf(error)}`, 300) };
}
