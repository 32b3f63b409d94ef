import type { StepReport } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { closeRun } from '../host/lifecycle/close.ts';
import { attend, reportOf } from './activity.ts';

/** Closes a run whose agent has succeeded: stops what it left running, records its work, and releases the workspace. */
export const snapshot = (host: Host) => (): Promise<StepReport> =>
  attend(host, 'SNAPSHOT_FAILED', async (caller) => {
    const { ms, found } = await closeRun(host, caller, { state: 'completed' });
    // `failLaunch` reports the rest of a failed closing.
    return reportOf(found.failure ? { ms, found: {}, failure: found.failure } : { ms, found });
  });
