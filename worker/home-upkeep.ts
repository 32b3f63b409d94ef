import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fillReserve } from '../system/disk-reserve.ts';
import type { Home } from '../system/home.ts';
import { readWorkerState, writeWorkerState, type WorkerState } from '../system/services.ts';

const INTERVAL_MS = 2000;

/**
 * Writes the worker's state file. Until the returned function is called, it writes that file again if it gets damaged,
 * and refills the disk reserve.
 */
export async function startHomeUpkeep(home: Home, state: WorkerState): Promise<() => Promise<void>> {
  await writeWorkerState(home, state);
  const stop = new AbortController();
  const repair = async () => {
    if (!existsSync(home.root)) return;
    if (!(await readWorkerState(home))) await writeWorkerState(home, state);
    await fillReserve(home);
  };
  const done = (async () => {
    while (!stop.signal.aborted) {
      // An error means that the disk is full, so the next round tries again.
      await repair().catch(() => undefined);
      await sleep(INTERVAL_MS, undefined, { signal: stop.signal }).catch(() => undefined);
    }
  })();
  return () => {
    stop.abort();
    return done;
  };
}
