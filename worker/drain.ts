import { setTimeout as sleep } from 'node:timers/promises';
import { milliseconds } from '../contract/duration.ts';
import type { Host } from '../host/host.ts';
import type { RunRecord } from '../host/records/record.ts';
import { JOB_PREFIX } from '../host/runtime/jobs.ts';

const POLL_MS = 20;

/**
 * Takes no new launch, and lets the current ones continue until each is only waiting for a script or an agent, which
 * needs no worker. Uploads get the same time. A launch that has not got that far within `timing.drain` is left to the
 * next worker.
 */
export async function drain(host: Pick<Host, 'capacity' | 'records' | 'jobs' | 'config' | 'storage'>): Promise<void> {
  const { capacity, records, jobs, config, storage } = host;
  capacity.drain();
  const deadline = Date.now() + milliseconds(config.timing.drain);
  const isBusy = () =>
    capacity.reservationCount() > 0 ||
    jobs.has(JOB_PREFIX.operation) ||
    (storage?.outage() === undefined && storage?.pending().some(({ error }) => error === undefined)) ||
    ![...records.openRuns.values()].every(isWaitingForProcess);
  while (isBusy() && !jobs.isShutDown() && Date.now() < deadline) await sleep(POLL_MS);
}

function isWaitingForProcess({ steps, request, isClosed }: RunRecord): boolean {
  const { name, outcome } = Object.values(steps).at(-1) ?? {};
  const isWait =
    ['awaitAgent', 'runSetup', 'runCheck'].includes(name ?? '') || (name === 'clone' && request.prepare !== undefined);
  return isWait && !outcome && !isClosed;
}
