import { milliseconds } from '../contract/duration.ts';
import { toFailure } from '../contract/failure.ts';
import type { RunEnding, RunInput, StepReport } from '../contract/steps.ts';
import { fallBackOnCheckpoint } from '../host/checkpoints/promote.ts';
import type { Host } from '../host/host.ts';
import { admitRun } from '../host/lifecycle/admit.ts';
import { runClosed } from '../host/lifecycle/perform.ts';
import { endPublishing } from '../host/operations/publish/step.ts';
import { findRun } from '../host/records/record.ts';
import type { RunKey } from '../host/records/run-state.ts';
import { reportOrThrow, withHeartbeat } from './activity.ts';
import { admissionJob } from './admit.ts';
import { withRequest, type Fleet } from './fleet.ts';
import { withUpload } from './storage.ts';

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
      const report = (await endPublishing(host, caller, ending)) ?? (await closeOrFallBack(host, caller, ending));
      return withUpload(host, caller.id, report);
    });

/** A run whose machine cannot be reached stays open on its host. Its result still gets the last checkpoint. */
async function closeOrFallBack(host: Host, key: RunKey, ending: RunEnding): Promise<StepReport> {
  const startedAt = Date.now();
  try {
    return await host.closer.close(key, ending);
  } catch (error) {
    const failure = toFailure(error);
    if (failure.code !== 'EXECUTOR_LOST') throw error;
    const found = await host.jobs.join(`fall back ${key.runId}`, async (signal) => {
      const record = await host.records.require(key.id);
      const run = host.openRun(record, key.runId, { signal, defaultErrorCode: 'SNAPSHOT_FAILED', isOnHost: true });
      await fallBackOnCheckpoint(host, run);
      return run.report.values;
    });
    return reportOrThrow({ ms: Date.now() - startedAt, found, failure });
  }
}

/** Records a run that ended before `provision` did, so that it can be resumed. Returns whether there is a run to close. */
async function recordRun(host: Host, key: RunKey, input: RunInput): Promise<boolean> {
  await host.jobs.abort(admissionJob(key.runId), runClosed());
  const record = await host.records.read(key.id);
  if (findRun(record, key.runId)) return true;
  // A resume that is stopped before the launch has been copied from the storage has done nothing.
  if (!record && input.kind === 'resume' && host.storage) return false;
  // A retiring host creates no new record, because the launch's id would be stuck on a host that is going away.
  if (host.capacity.isRetiring() && !record) return false;
  // A resume that is stopped while it waits for an apply has done nothing, so its stop does not wait for that apply.
  const signal = AbortSignal.timeout(milliseconds(host.config.timing.stopGrace));
  try {
    return (await admitRun(host, key, input, signal)) === undefined;
  } catch (error) {
    if (error === signal.reason) return false;
    throw error;
  }
}
