import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../../contract/config.ts';
import { bytes } from '../../contract/size.ts';
import { freeBytes } from '../../system/disk-reserve.ts';
import { writeDurably } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import type { RecordStore } from '../records/store.ts';

export type Capacity = ReturnType<typeof createCapacity>;

/** How long a reservation lasts. A launch that has not been admitted by then went to another host, or was rejected. */
const RESERVATION_MS = 30_000;
/** After the host was last full, new launches go to the wait queue for this long, to keep their order. */
const QUEUE_GRACE_MS = 1000;
const SLOT_POLL_MS = 100;

/** Decides whether this host takes another launch. */
export function createCapacity(
  { maxLaunches, minFreeDisk }: Pick<Config, 'maxLaunches' | 'minFreeDisk'>,
  home: Home,
  records: Pick<RecordStore, 'openRuns' | 'allLoaded'>,
) {
  const reservations = new Map<string, number>();
  /** When the host was last full, or last took a launch from the wait queue. */
  let queueActiveAt = 0;
  let wasAskedToRetire = existsSync(home.retiring);
  const isRetiring = () => maxLaunches === 0 || wasAskedToRetire;
  let isDraining = false;

  function reservationCount(): number {
    for (const [runId, at] of reservations) if (Date.now() - at > RESERVATION_MS) reservations.delete(runId);
    return reservations.size;
  }

  async function isShortOfDisk(): Promise<boolean> {
    return (await freeBytes(home)) < bytes(minFreeDisk);
  }

  /**
   * Calls `decide` with the reason why the host is full, if it is, in the same tick in which the launches were counted.
   */
  async function assess<T>(decide: (reason: string | undefined) => T): Promise<T> {
    if (maxLaunches !== undefined) await records.allLoaded;
    const isShort = await isShortOfDisk();
    const reasons = {
      'is shutting down': isDraining,
      'is being drained': wasAskedToRetire,
      [`has its maxLaunches of ${String(maxLaunches)}`]:
        records.openRuns.size + reservationCount() >= (maxLaunches ?? Infinity),
      [`has less than its minFreeDisk of ${minFreeDisk}`]: isShort,
    };
    const reason = Object.keys(reasons).find((text) => reasons[text]);
    if (reason !== undefined) queueActiveAt = Date.now();
    return decide(reason);
  }

  /** Reserves a slot for a run, or returns why not, as `whyFull` does. `hasWaited`: the run comes from the wait queue. */
  function reserve(runId: string, hasWaited: boolean): Promise<string | undefined> {
    reservations.delete(runId);
    return assess((reason) => {
      if (hasWaited) queueActiveAt = Date.now();
      else if (Date.now() - queueActiveAt < QUEUE_GRACE_MS) return reason ?? 'has launches waiting for it';
      if (reason === undefined) reservations.set(runId, Date.now());
      return reason;
    });
  }

  return {
    /** Why the host takes no launch, as a phrase that follows its name. Undefined if it takes one. */
    whyFull: () => assess((reason) => reason),
    reserve,
    /** Waits for a slot, for a launch that no other host can take. A retiring host has none, and takes it anyway. */
    async awaitSlot(runId: string, signal: AbortSignal): Promise<void> {
      while (!isRetiring() && (await reserve(runId, true)) !== undefined)
        await sleep(SLOT_POLL_MS, undefined, { signal });
    },
    /** Ends a run's reservation. From now on it is counted by its record. */
    releaseReservation: (runId: string) => reservations.delete(runId),
    reservationCount,
    isShortOfDisk,
    /** After `hosts drain`, or with `maxLaunches: 0`, the host only finishes the launches that it has. */
    isRetiring,
    /** This holds for later workers too. */
    async setRetiring(isWanted: boolean) {
      await (isWanted ? writeDurably(home.retiring, '') : rm(home.retiring, { force: true }));
      wasAskedToRetire = isWanted;
    },
    isDraining: () => isDraining,
    /** Whether the host may soon be gone, for a restart or for good. */
    isLeaving: () => isDraining || isRetiring(),
    drain() {
      isDraining = true;
    },
  };
}
