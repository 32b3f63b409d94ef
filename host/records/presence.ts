// Only a host that has counted as gone can have lost a launch. So it checks its launches after each absence, and until
// then delivers their work only if the storage confirms that it may.
import { existsSync, readFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Config } from '../../contract/config.ts';
import { milliseconds } from '../../contract/duration.ts';
import { MISSED_REPORTS } from '../../contract/host-status.ts';
import { writeDurably } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import { lastRun, type LaunchRecord } from './record.ts';

export type Presence = ReturnType<typeof createPresence>;

/** The share of `timing.hostLost` after which a host takes itself for absent. The rest allows for clocks that differ. */
const ABSENT_AFTER = 0.8;

/** Tracks when the fleet last saw this host. */
export function createPresence(home: Home, timing: Config['timing']) {
  const hostLostMs = milliseconds(timing.hostLost);
  const intervalMs = Math.min(milliseconds(timing.heartbeat), hostLostMs / 4);
  const isDown = (since: number) => Date.now() - since >= MISSED_REPORTS * intervalMs;
  /** This worker's own last report, and its first after it had missed some. */
  let [reportedAt, returnedAt] = [Infinity, 0];
  let seenAt = 0;
  let isNoted = false;
  /** When the host noticed the latest absence that it has not checked its launches for. A file keeps it for the next worker. */
  let uncheckedSince = existsSync(home.absence) ? Number(readFileSync(home.absence, 'utf8')) || Date.now() : undefined;
  const isPresent = () => Date.now() - seenAt < ABSENT_AFTER * hostLostMs;

  return {
    /** How often the host reports. */
    intervalMs,
    /** For the last report of an earlier worker. */
    markSeenAt(at: number) {
      seenAt = at;
    },
    markReported() {
      if (isDown(reportedAt)) returnedAt = Date.now();
      [seenAt, reportedAt, isNoted] = [Date.now(), Date.now(), false];
    },
    /** If this worker could not report, Temporal may have been down. Other hosts then need this long to be seen again. */
    msUntilOthersReport: () =>
      isDown(reportedAt) ? 2 * intervalMs : Math.max(0, returnedAt + 2 * intervalMs - Date.now()),
    markForgotten() {
      seenAt = 0;
    },
    /** Call this before the fleet learns that the host is back. */
    async noteIfAbsent(): Promise<void> {
      if (isPresent() || isNoted) return;
      [uncheckedSince, isNoted] = [Date.now(), true];
      // On a full disk the host must still report, or it would count as gone.
      await writeDurably(home.absence, String(uncheckedSince)).catch(() => undefined);
    },
    /** Whether another host may have taken a launch over. */
    mayHaveLost(record: LaunchRecord): boolean {
      const startedAt = Object.values(lastRun(record).steps)[0]?.startedAt ?? 0;
      // A host that is only down can be forgotten at once.
      return isDown(seenAt) || startedAt < (uncheckedSince ?? 0);
    },
    /** Runs `check` if there was an absence since the last check that succeeded. */
    async checkAfterAbsence(check: () => Promise<void>): Promise<void> {
      const since = uncheckedSince;
      if (since === undefined) return;
      await check();
      if (uncheckedSince !== since) return;
      uncheckedSince = undefined;
      await rm(home.absence, { force: true });
    },
  };
}
