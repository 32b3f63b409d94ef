import { setTimeout as sleep } from 'node:timers/promises';
import { LaunchFailure } from '../contract/failure.ts';
import { WORKER_MARKER } from '../host/git/settings.ts';
import { endProcesses, findProcesses } from '../system/end-processes.ts';
import type { Home } from '../system/home.ts';
import { tryLock } from '../system/lock.ts';
import { readWorkerState } from '../system/services.ts';

const GIT_WAIT_MS = 1000;
const KILL_GRACE_MS = 2000;

/**
 * Takes the home's worker lock, and ends any git processes that an earlier worker left running. Returns a function that
 * releases the lock.
 */
export async function lockHome(home: Home): Promise<() => Promise<void>> {
  const lock = await tryLock(home.lock('worker'));
  if ('holder' in lock) {
    throw new LaunchFailure('WORKER_FAILED', `Another worker, process ${lock.holder.pid}, is using ${home.root}.`, {
      hint: 'Stop it (`slipway down`, if it is the embedded one), or give this one a SLIPWAY_HOME of its own.',
    });
  }

  const previous = await readWorkerState(home);
  if (previous) {
    // Wait before killing: most git commands finish quickly, and one that finishes leaves no partial state.
    const gitProcesses = { marker: `${WORKER_MARKER}=${previous.marker}` };
    const deadline = Date.now() + GIT_WAIT_MS;
    while (findProcesses(gitProcesses).length > 0 && Date.now() < deadline) await sleep(20);
    await endProcesses(gitProcesses, KILL_GRACE_MS);
  }
  return lock.release;
}
