import type { RunInput } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { admitRun } from '../host/lifecycle/admit.ts';
import { parseRunInput, sourceIdsOf } from '../host/lifecycle/run-input.ts';
import { ensureLaunch } from '../host/ownership/take-over.ts';
import type { RunKey } from '../host/records/run-state.ts';
import { JOB_PREFIX } from '../host/runtime/jobs.ts';
import { reportWait, waitingFor } from '../system/waits.ts';
import { withRequest, type Fleet } from './fleet.ts';

export const admissionJob = (runId: string) => `${JOB_PREFIX.step(runId)}admit`;

/** Admits a run in a job, so that a stop can end its wait for the launch's lock. */
export async function admitInJob(host: Host, fleet: Fleet, key: RunKey, input: RunInput) {
  const fullInput = await withRequest(fleet, key, input);
  const { kind, request } = parseRunInput(key.id, fullInput);
  return host.jobs.join(admissionJob(key.runId), async (signal) => {
    const waiter = { signal, onWait: host.waits.reporterFor(key.runId) };
    // A new launch never asks the storage, which may be unreachable.
    const isKnown = async () =>
      kind === 'resume' || (input.mayBeRepeat && (await fleet.lastResultOf(key.id, key.runId))?.hostId);
    const fetch = (id: string) =>
      ensureLaunch(host, id, { ...waiter, readLastResult: () => fleet.lastResultOf(id, key.runId) });
    if (host.storage && (await isKnown())) await fetch(key.id);
    for (const source of sourceIdsOf(kind === 'launch' ? request : {})) await fetch(source);
    // Only this host has what such a launch builds on, so it waits here, and not in the queue that all hosts share.
    if (kind === 'launch' && sourceIdsOf(request).length > 0 && !(await host.records.read(key.id))) {
      await reportWait(
        host.capacity.awaitSlot(key.runId, signal),
        waitingFor(`free capacity on ${host.hostName}`, waiter),
      );
    }
    return admitRun(host, key, fullInput, signal);
  });
}
