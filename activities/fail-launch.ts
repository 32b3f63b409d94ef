import type { RunEnding, RunInput, StepReport } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { admit } from '../host/lifecycle/admit.ts';
import { closeRun } from '../host/lifecycle/close.ts';
import { attend } from './activity.ts';

/** Closes a run that failed or was stopped. `order` comes with one that `provision` may not have entered yet. */
export const failLaunch =
  (host: Host) =>
  ({ ending, order }: { ending: RunEnding; order?: RunInput }): Promise<StepReport> =>
    attend(host, 'CLEANUP_FAILED', async (caller) => {
      const nothing = { ms: 0, found: {} };
      // A host that is being retired would take the record with it, and the launch's id too.
      if (order && host.room.isRetiring && !(await host.records.read(caller.id))) return nothing;
      const isDuplicate = order !== undefined && (await admit(host, caller, order)) !== undefined;
      return isDuplicate ? nothing : closeRun(host, caller, ending);
    });
