import { setTimeout as sleep } from 'node:timers/promises';
import { Worker, type WorkerOptions, type WorkerTuner } from '@temporalio/worker';
import { hostActivities, sharedActivities } from '../activities/index.ts';
import type { Fleet } from '../activities/fleet.ts';
import { leavesSandboxToOthers } from '../activities/sandbox-host.ts';
import { LaunchFailure, messageOf } from '../contract/failure.ts';
import { formatWorkerIdentity, HAS_BUBBLEWRAP, hostQueue, waitingQueue } from '../contract/fleet.ts';
import { profilesOf } from '../contract/profile.ts';
import type { Host } from '../host/host.ts';
import { hasBubblewrap } from '../host/sandbox/unavailable.ts';
import { settleAll } from '../system/promises.ts';
import { stepWorkerIdentity } from './lost-steps.ts';

type PollerOptions = Pick<WorkerOptions, 'connection' | 'namespace' | 'interceptors' | 'dataConverter'> &
  Pick<WorkerOptions, 'workflowBundle'> & { fleet: Fleet; gateway: string };

/**
 * Effectively unlimited. A step that waits for an agent holds an activity slot, but uses few resources. If the slots
 * ran out, a busy host would look lost.
 */
const STEP_SLOTS = 100_000;
/** Most launches only wait for their agent. Replaying such a short history once is cheaper than keeping it in memory. */
const MAX_CACHED_WORKFLOWS = 100;
const CAPACITY_POLL_MS = 100;
const FLEET_POLL_MS = 5000;

/**
 * Creates the Temporal workers: one for the task queue that all hosts share, one for this host's own queue, and one for
 * each executor's waiting queue.
 */
export async function createPollers(host: Host, { fleet, gateway, workflowBundle, ...options }: PollerOptions) {
  const { taskQueue } = fleet;
  const profiles = [...Object.keys(host.config.executors), ...(hasBubblewrap(host.env) ? [HAS_BUBBLEWRAP] : [])];
  const activities = sharedActivities(host, fleet);
  const perQueueOptions: WorkerOptions[] = [
    {
      ...{ taskQueue, workflowBundle, activities },
      // Clients and other hosts read this host's gateway and profiles from the poller's identity.
      identity: formatWorkerIdentity({ name: host.hostName, hostId: host.hostId, gateway, profiles }),
      // If a worker is killed, a workflow that it had cached waits this long before another worker takes over.
      stickyQueueScheduleToStartTimeout: 2000,
      maxConcurrentActivityTaskExecutions: STEP_SLOTS,
      maxCachedWorkflows: MAX_CACHED_WORKFLOWS,
    },
    {
      taskQueue: hostQueue(taskQueue, host.hostId),
      identity: stepWorkerIdentity(host),
      activities: hostActivities(host, fleet),
      maxConcurrentActivityTaskExecutions: STEP_SLOTS,
      // Heartbeats carry git's progress, so they are sent often.
      maxHeartbeatThrottleInterval: 500,
    },
    // A launch that waits for a host waits in a Temporal task queue, which a host polls only while it has capacity. So
    // waiting adds nothing to the workflow's history, and Slipway needs no scheduler.
    ...['local', ...profilesOf(host.config).keys()].map((executor) => ({
      taskQueue: waitingQueue(taskQueue, executor),
      activities,
      tuner: capacityTuner(host, () => executor === 'sandbox' && leavesSandboxToOthers(host, fleet)),
    })),
  ];

  const workers: Worker[] = [];
  for (const queueOptions of perQueueOptions) {
    const worker = await Worker.create({ ...options, ...queueOptions }).catch((error: unknown) => {
      throw new LaunchFailure('WORKER_FAILED', `Temporal did not accept the worker: ${messageOf(error)}`, {
        hint: 'Check TEMPORAL_NAMESPACE and the credentials.',
      });
    });
    workers.push(worker);
  }

  function stop(): void {
    for (const worker of workers) if (worker.getState() === 'RUNNING') worker.shutdown();
  }
  return {
    run: () => ({
      stop,
      running: settleAll(workers.map((worker) => worker.run().finally(stop))).then(() => undefined),
    }),
  };
}

/**
 * A tuner that polls for one launch at a time, and only while the host has capacity. Waiting launches therefore stay in
 * the task queue, where any host can take them.
 */
function capacityTuner({ capacity }: Pick<Host, 'capacity'>, isForOthers: () => boolean): WorkerTuner {
  let lastReservation: Promise<unknown> = Promise.resolve();
  let releaseCurrent = (): void => undefined;
  const unused = { type: 'fixed-size', numSlots: 2 } as const;
  return {
    ...{ workflowTaskSlotSupplier: unused, localActivityTaskSlotSupplier: unused, nexusTaskSlotSupplier: unused },
    activityTaskSlotSupplier: {
      type: 'custom',
      async reserveSlot(_, signal) {
        const previous = lastReservation;
        let release = (): void => undefined;
        lastReservation = new Promise<void>((resolve) => (release = resolve));
        try {
          await previous;
          while (isForOthers()) await sleep(FLEET_POLL_MS, undefined, { signal });
          while (await capacity.whyFull().catch(messageOf)) await sleep(CAPACITY_POLL_MS, undefined, { signal });
          signal.throwIfAborted();
          releaseCurrent = release;
          return {};
        } catch (error) {
          release();
          // The SDK logs any other error than the signal's own reason.
          throw signal.aborted ? signal.reason : error;
        }
      },
      tryReserveSlot: () => null,
      markSlotUsed: () => undefined,
      releaseSlot() {
        releaseCurrent();
      },
    },
  };
}
