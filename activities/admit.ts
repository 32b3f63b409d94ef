import type { RunInput } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { admitRun } from '../host/lifecycle/admit.ts';
import type { RunKey } from '../host/records/run-state.ts';
import { JOB_PREFIX } from '../host/runtime/jobs.ts';
import { withRequest, type Fleet } from './fleet.ts';

export const admissionJob = (runId: string) => `${JOB_PREFIX.step(runId)}admit`;

/** Admits a run in a job, so that a stop can end its wait for the launch's lock. */
export async function admitInJob(host: Host, fleet: Fleet, key: RunKey, input: RunInput) {
  const fullInput = await withRequest(fleet, key, input);
  return host.jobs.join(admissionJob(key.runId), (signal) => admitRun(host, key, fullInput, signal));
}
