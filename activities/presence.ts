import { CompleteAsyncError } from '@temporalio/activity';
import type { HostReport } from '../contract/host-status.ts';
import type { Host } from '../host/host.ts';
import { withHeartbeat } from './activity.ts';
import type { Fleet } from './fleet.ts';

/** The activities of `workflows/host.ts`, and of the `drain` workflow. */
export function presenceActivities(host: Host, fleet: Fleet) {
  return {
    /** Leaves the activity open, so that this worker and later ones can send its heartbeats. */
    holdPresence: (): Promise<never> => Promise.reject(new CompleteAsyncError()),

    setDraining: ({ isDraining }: { isDraining: unknown }): Promise<HostReport> =>
      withHeartbeat(host, 'INTERNAL_ERROR', async () => {
        if (typeof isDraining === 'boolean') await host.capacity.setRetiring(isDraining);
        return fleet.report();
      }),
  };
}

/** For how many milliseconds a host has neither reported nor polled. It is 0 for a host that Temporal does not know. */
export const measureAbsence =
  (host: Host, fleet: Fleet) =>
  ({ hostId }: { hostId: string }): Promise<number> =>
    withHeartbeat(host, 'INTERNAL_ERROR', async () => {
      const { lastSeenAt } = (await fleet.statusOf(hostId)) ?? {};
      return lastSeenAt === undefined ? 0 : Math.max(0, Date.now() - Date.parse(lastSeenAt));
    });
