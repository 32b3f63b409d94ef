import type { Ending, Order, Report } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { admit } from '../host/runs/admit.ts';
import { closeRun } from '../host/runs/close.ts';
import { attend } from './activity.ts';

/** Closes a run that failed or was stopped. `order` comes with one that `provision` may not have entered yet. */
export const failLaunch =
  (host: Host) =>
  ({ ending, order }: { ending: Ending; order?: Order }): Promise<Report> =>
    attend(host, 'CLEANUP_FAILED', async (caller) => {
      const isDuplicate = order !== undefined && (await admit(host, caller, order)) !== undefined;
      return isDuplicate ? { ms: 0, found: {} } : closeRun(host, caller, ending);
    });
