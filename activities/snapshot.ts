import type { StepReport } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { reportOrThrow, withHeartbeat } from './activity.ts';

/** Closes a run whose agent has succeeded: stops what it left running, records its work, and releases the workspace. */
export const snapshot = (host: Host) => (): Promise<StepReport> =>
  withHeartbeat(host, 'SNAPSHOT_FAILED', async (caller) => {
    const { ms, found } = await host.closer.close(caller, { state: 'completed' });
    // If closing failed, `failLaunch` follows, and reports everything but the failure.
    return reportOrThrow(found.failure ? { ms, found: {}, failure: found.failure } : { ms, found });
  });
