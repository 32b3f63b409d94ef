import type { RunEnding, RunInput, StepReport } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { admitRun } from '../host/lifecycle/admit.ts';
import { withHeartbeat } from './activity.ts';

/**
 * Closes a run that failed or was stopped. `order` is the run's input, given if `provision` may not have recorded the
 * run.
 */
export const failLaunch =
  (host: Host) =>
  ({ ending, order: input }: { ending: RunEnding; order?: RunInput }): Promise<StepReport> =>
    withHeartbeat(host, 'CLEANUP_FAILED', async (caller) => {
      const nothing = { ms: 0, found: {} };
      // A retiring host creates no new record, because the launch's id would be stuck on a host that is going away.
      if (input && host.capacity.isRetiring && !(await host.records.read(caller.id))) return nothing;
      const isDuplicate = input !== undefined && (await admitRun(host, caller, input)) !== undefined;
      return isDuplicate ? nothing : host.closer.close(caller, ending);
    });
