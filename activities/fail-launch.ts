import { milliseconds } from '../contract/duration.ts';
import type { RunEnding, RunInput, StepReport } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { admitRun } from '../host/lifecycle/admit.ts';
import { runClosed } from '../host/lifecycle/perform.ts';
import { endPublishing } from '../host/operations/publish/step.ts';
import { findRun } from '../host/records/record.ts';
import type { RunKey } from '../host/records/run-state.ts';
import { withHeartbeat } from './activity.ts';
import { admissionJob } from './admit.ts';
import { withRequest, type Fleet } from './fleet.ts';

/**
 * Closes a run that failed or was stopped. `order` is the run's input, given if `provision` may not have recorded the
 * run.
 */
export const failLaunch =
  (host: Host, fleet: Fleet) =>
  ({ ending, order: input }: { ending: RunEnding; order?: RunInput }): Promise<StepReport> =>
    withHeartbeat(host, 'CLEANUP_FAILED', async (caller) => {
      const hasRun = input === undefined || (await recordRun(host, caller, await withRequest(fleet, caller, input)));
      if (!hasRun) return { ms: 0, found: {} };
      return (await endPublishing(host, caller, ending)) ?? host.closer.close(caller, ending);
    });

/** Records a run that ended before `provision` did, so that it can be resumed. Returns whether there is a run to close. */
async function recordRun(host: Host, key: RunKey, input: RunInput): Promise<boolean> {
  await host.jobs.abort(admissionJob(key.runId), runClosed());
  const record = await host.records.read(key.id);
  if (findRun(record, key.runId)) return true;
  // A retiring host creates no new record, because the launch's id would be stuck on a host that is going away.
  if (host.capacity.isRetiring && !record) return false;
  // A resume that is stopped while it waits for an apply has done nothing, so its stop does not wait for that apply.
  const signal = AbortSignal.timeout(milliseconds(host.config.timing.stopGrace));
  try {
    return (await admitRun(host, key, input, signal)) === undefined;
  } catch (error) {
    if (error === signal.reason) return false;
    throw error;
  }
}
