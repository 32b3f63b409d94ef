import { defineSignal, scheduleActivity, setHandler, workflowInfo } from '@temporalio/workflow';
import { LaunchFailure } from '../contract/failure.ts';
import { HOST_FORGOTTEN, PRESENCE_ACTIVITY, hostQueue } from '../contract/fleet.ts';

/**
 * Stands for one host. Its activity never completes, and the host's workers report through that activity's heartbeats,
 * which add nothing to history. `hosts forget` terminates it, and it ends by itself after 30 days without a report.
 */
export async function host(hostId: string): Promise<void> {
  await scheduleActivity('holdPresence', [], {
    activityId: PRESENCE_ACTIVITY,
    taskQueue: hostQueue(workflowInfo().taskQueue, hostId),
    summary: "The host's latest report is this activity's heartbeat",
    retry: { maximumAttempts: 1 },
    startToCloseTimeout: '3650 days',
    heartbeatTimeout: '30 days',
  });
}

/** Resolves with a `HOST_LOST` failure once the host that this workflow uses is forgotten. */
export function whenHostForgotten(currentHostId: () => string | undefined): Promise<LaunchFailure> {
  return new Promise((resolve) => {
    setHandler(defineSignal<[hostId: string]>(HOST_FORGOTTEN), (hostId) => {
      if (hostId !== currentHostId()) return;
      const hint =
        '`slipway resume` continues on another host, if the fleet has a shared storage. `slipway rm` frees the id.';
      resolve(new LaunchFailure('HOST_LOST', `The host ${hostId} was forgotten, so the outcome is unknown.`, { hint }));
    });
  });
}
