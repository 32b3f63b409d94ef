import { setTimeout as sleep } from 'node:timers/promises';
import { milliseconds } from '../contract/duration.ts';
import type { Host } from '../host/host.ts';
import type { RunRecord } from '../host/records/record.ts';

/**
 * Takes no new launch, and lets those in hand go on until each only waits for a script or an agent, which needs no
 * worker. What has not got that far within `timing.drain` is the next worker's.
 */
export async function drain({ room, records, jobs, config }: Host): Promise<void> {
  room.drain();
  const deadline = Date.now() + milliseconds(config.timing.drain);
  const isBusy = () => room.expected() > 0 || jobs.has('operation ') || ![...records.openRuns.values()].every(isParked);
  while (isBusy() && !jobs.isAbandoned() && Date.now() < deadline) await sleep(20);
}

function isParked({ steps, request, isClosed }: RunRecord): boolean {
  const { name, outcome } = Object.values(steps).at(-1) ?? {};
  const isWait = name === 'awaitAgent' || name === 'runSetup' || (name === 'clone' && request.prepare !== undefined);
  return isWait && !outcome && !isClosed;
}
