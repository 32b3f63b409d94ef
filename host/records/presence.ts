// Only a host that has counted as gone can have lost a launch. So it checks its launches after each absence, and until
// then delivers their work only if the storage confirms that it may.
import { existsSync, readFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { writeDurably } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import { lastRun, type LaunchRecord } from './record.ts';

export type Presence = ReturnType<typeof createPresence>;

/** The share of `timing.hostLost` after which a host takes itself for absent. The rest allows for clocks that differ. */
const ABSENT_AFTER = 0.8;

/** Tracks when the fleet last saw this host. */
export function createPresence(home: Home, hostLostMs: number) {
  let seenAt = 0;
  let isNoted = false;
  /** When the host noticed the latest absence that it has not checked its launches for. A file keeps it for the next worker. */
  let uncheckedSince = existsSync(home.absence) ? Number(readFileSync(home.absence, 'utf8')) || Date.now() : undefined;
  const isPresent = () => Date.now() - seenAt < ABSENT_AFTER * hostLostMs;

  return {
    markSeen(at = Date.now()) {
      [seenAt, isNoted] = [at, false];
    },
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
      return !isPresent() || startedAt < (uncheckedSince ?? 0);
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
