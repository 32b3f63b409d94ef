import { setTimeout as sleep } from 'node:timers/promises';
import { Worker, type WorkerOptions, type WorkerTuner } from '@temporalio/worker';
import { hostActivities, sharedActivities } from '../activities/index.ts';
import type { Fleet } from '../activities/pick-host.ts';
import { LaunchFailure, messageOf } from '../contract/failure.ts';
import { hostQueue, identityOf, waitingQueue } from '../contract/fleet.ts';
import type { Host } from '../host/host.ts';
import { allOf } from '../system/promises.ts';

type PollerOptions = Pick<WorkerOptions, 'connection' | 'namespace' | 'interceptors' | 'dataConverter'> &
  Pick<WorkerOptions, 'workflowBundle'> & { fleet: Fleet; gateway: string };

/** A step that waits for an agent holds a slot and little else. Full slots would make a busy host look lost. */
const STEP_SLOTS = 100_000;
const LOOK_FOR_ROOM_MS = 100;

/** Temporal workers for the queue that all hosts share, for this host's own, and for the line of each executor. */
export async function createPollers(host: Host, { fleet, gateway, workflowBundle, ...options }: PollerOptions) {
  const { taskQueue } = fleet;
  const profiles = Object.keys(host.config.executors);
  const activities = sharedActivities(host, fleet);
  const each: WorkerOptions[] = [
    {
      ...{ taskQueue, workflowBundle, activities },
      identity: identityOf({ name: host.hostName, hostId: host.hostId, gateway, profiles }),
      // After a kill, a workflow waits this long for the worker that had it in memory.
      stickyQueueScheduleToStartTimeout: 2000,
    },
    {
      taskQueue: hostQueue(taskQueue, host.hostId),
      activities: hostActivities(host),
      maxConcurrentActivityTaskExecutions: STEP_SLOTS,
      // Git's progress travels in heartbeats.
      maxHeartbeatThrottleInterval: 500,
    },
    ...['local', ...profiles].map((executor) => ({
      taskQueue: waitingQueue(taskQueue, executor),
      activities,
      tuner: whileThereIsRoom(host),
    })),
  ];

  const workers: Worker[] = [];
  for (const own of each) {
    const worker = await Worker.create({ ...options, ...own }).catch((error: unknown) => {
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
    run: () => ({ stop, running: allOf(workers.map((worker) => worker.run().finally(stop))).then(() => undefined) }),
  };
}

/** Polls for one launch at a time, and not at all without room. So the line stays in Temporal, for any host to take. */
function whileThereIsRoom({ capacity }: Pick<Host, 'capacity'>): WorkerTuner {
  let turn: Promise<unknown> = Promise.resolve();
  let passOn = (): void => undefined;
  const unused = { type: 'fixed-size', numSlots: 2 } as const;
  return {
    ...{ workflowTaskSlotSupplier: unused, localActivityTaskSlotSupplier: unused, nexusTaskSlotSupplier: unused },
    activityTaskSlotSupplier: {
      type: 'custom',
      async reserveSlot(_, signal) {
        const before = turn;
        let release = (): void => undefined;
        turn = new Promise<void>((resolve) => (release = resolve));
        try {
          await before;
          while (await capacity.whyFull().catch(messageOf)) await sleep(LOOK_FOR_ROOM_MS, undefined, { signal });
          signal.throwIfAborted();
          passOn = release;
          return {};
        } catch (error) {
          release();
          throw error;
        }
      },
      tryReserveSlot: () => null,
      markSlotUsed: () => undefined,
      releaseSlot() {
        passOn();
      },
    },
  };
}
