import { statfs } from 'node:fs/promises';
import type { Config } from '../../contract/config.ts';
import { bytes } from '../../contract/size.ts';
import type { Home } from '../../system/home.ts';
import type { Records } from '../records/store.ts';

export type Room = ReturnType<typeof createRoom>;

/** A launch that has not come by then went elsewhere, or was refused. */
const RESERVATION_MS = 30_000;
/** For this long after it was last seen, there may be a line, which a newcomer must not jump. */
const LINE_MS = 1000;

/** Whether this host takes another launch. */
export function createRoom({ maxLaunches, minFreeDisk }: Config, home: Home, records: Records) {
  const reservations = new Map<string, number>();
  let lineSeenAt = 0;
  const isRetiring = maxLaunches === 0;
  let isDraining = false;

  function expected(): number {
    for (const [runId, at] of reservations) if (Date.now() - at > RESERVATION_MS) reservations.delete(runId);
    return reservations.size;
  }

  async function isShortOfDisk(): Promise<boolean> {
    const { bavail, bsize } = await statfs(home.root);
    return bavail * bsize < bytes(minFreeDisk);
  }

  /** Calls `settle` with what is lacking, if anything is, before the count can change. */
  async function assess<T>(settle: (lack: string | undefined) => T): Promise<T> {
    if (maxLaunches !== undefined) await records.surveyed;
    const isShort = await isShortOfDisk();
    const lacks = {
      'is shutting down': isDraining,
      [`has its maxLaunches of ${String(maxLaunches)}`]:
        records.openRuns.size + expected() >= (maxLaunches ?? Infinity),
      [`has less than its minFreeDisk of ${minFreeDisk}`]: isShort,
    };
    const lack = Object.keys(lacks).find((text) => lacks[text]);
    if (lack !== undefined) lineSeenAt = Date.now();
    return settle(lack);
  }

  return {
    /** Why there is no room, as in "this host …". Undefined where there is. */
    lack: () => assess((lack) => lack),
    /** Keeps a place for a run, or says why not. `hasWaited`: it comes from the head of the line. */
    reserve(runId: string, hasWaited: boolean): Promise<string | undefined> {
      reservations.delete(runId);
      return assess((lack) => {
        if (hasWaited) lineSeenAt = Date.now();
        else if (Date.now() - lineSeenAt < LINE_MS) return lack ?? 'has launches waiting for it';
        if (lack === undefined) reservations.set(runId, Date.now());
        return lack;
      });
    },
    /** The run has come, and counts by its record from now on. */
    arrived: (runId: string) => reservations.delete(runId),
    expected,
    isShortOfDisk,
    isRetiring,
    isDraining: () => isDraining,
    /** The host may soon be gone, for a while or for good. */
    isLeaving: () => isDraining || isRetiring,
    drain() {
      isDraining = true;
    },
  };
}
