import { setTimeout as sleep } from 'node:timers/promises';
import { LaunchFailure } from '../contract/failure.ts';
import { WORKER_MARKER } from '../host/git/settings.ts';
import { endProcesses, findProcesses } from '../system/end-processes.ts';
import type { Home } from '../system/home.ts';
import { tryLock } from '../system/lock.ts';
import { readWorkerState } from '../system/services.ts';

const FINISH_MS = 1000;
const GRACE_MS = 2000;

/** Makes this process the one worker of a home, with no git of an earlier worker still at work in it. */
export async function takeHome(home: Home): Promise<() => Promise<void>> {
  const lock = await tryLock(home.lock('worker'));
  if ('holder' in lock) {
    throw new LaunchFailure('WORKER_FAILED', `Another worker, process ${lock.holder.pid}, is using ${home.root}.`, {
      hint: 'Stop it (`slipway down`, if it is the embedded one), or give this one a SLIPWAY_HOME of its own.',
    });
  }

  const earlier = await readWorkerState(home);
  if (earlier) {
    // Most git commands are over in a moment, and one that finishes leaves nothing half done.
    const family = { marker: `${WORKER_MARKER}=${earlier.marker}` };
    const deadline = Date.now() + FINISH_MS;
    while (findProcesses(family).length > 0 && Date.now() < deadline) await sleep(20);
    await endProcesses(family, GRACE_MS);
  }
  return lock.release;
}
