import { Worker, type WorkerOptions } from '@temporalio/worker';
import { hostActivities, sharedActivities } from '../activities/index.ts';
import { LaunchFailure, messageOf } from '../contract/failure.ts';
import { hostQueue } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { builtFile } from '../system/package.ts';
import { allOf } from '../system/promises.ts';

export interface TemporalOptions {
  /** Activity interceptors, for tracing and the like. Default: none. */
  interceptors?: Pick<NonNullable<WorkerOptions['interceptors']>, 'activity'>;
  /** Payload codecs, which clients then need too. Default: none. */
  dataConverter?: Pick<NonNullable<WorkerOptions['dataConverter']>, 'payloadCodecs'>;
}

type PollerOptions = TemporalOptions & Pick<WorkerOptions, 'connection' | 'namespace' | 'taskQueue'>;

/** A step that waits for an agent holds a slot and little else. Full slots would make a busy host look lost. */
const STEP_SLOTS = 100_000;

/** Two Temporal workers: one for the queue that all hosts share, and one for this host's own. */
export async function createPollers(host: Host, options: PollerOptions) {
  const create = (own: Omit<WorkerOptions, 'taskQueue'> & { taskQueue?: string }) =>
    Worker.create({ ...options, ...own }).catch((error: unknown) => {
      throw new LaunchFailure('WORKER_FAILED', `Temporal did not accept the worker: ${messageOf(error)}`, {
        hint: 'Check TEMPORAL_NAMESPACE and the credentials.',
      });
    });
  const workers = [
    await create({
      workflowBundle: { codePath: builtFile('#workflows') },
      activities: sharedActivities(host),
      // After a kill, a workflow waits this long for the worker that had it in memory.
      stickyQueueScheduleToStartTimeout: 2000,
    }),
    await create({
      taskQueue: hostQueue(options.taskQueue, host.id),
      activities: hostActivities(host),
      maxConcurrentActivityTaskExecutions: STEP_SLOTS,
      // Git's progress travels in heartbeats.
      maxHeartbeatThrottleInterval: 500,
    }),
  ];

  function stop(): void {
    for (const worker of workers) if (worker.getState() === 'RUNNING') worker.shutdown();
  }
  return {
    run: () => ({ stop, running: allOf(workers.map((worker) => worker.run().finally(stop))).then(() => undefined) }),
  };
}
