import { launchName } from '../../system/launch-name.ts';

/**
 * The abort reason when the worker shuts down. It is never recorded as an outcome: the next worker continues the work.
 */
export class WorkerShutdownError extends Error {}

export type Jobs = ReturnType<typeof createJobs>;

interface Job {
  done: Promise<unknown>;
  controller: AbortController;
}

/** Prefixes of job keys, for the jobs that are aborted or looked up as a group. */
export const JOB_PREFIX = {
  step: (runId: string) => `step ${runId} `,
  command: (launchId: string) => `command ${launchName(launchId)} `,
  closingStage: (launchId: string) => `closing ${launchName(launchId)} `,
  operation: 'operation ',
};

/** The work in progress in this process, by key. A job belongs to no activity, so it continues when one times out. */
export function createJobs() {
  const jobs = new Map<string, Job>();
  let isShutDown = false;

  async function abort(prefix: string, reason: Error): Promise<void> {
    const matching = [...jobs].flatMap(([key, job]) => (key.startsWith(prefix) ? [job] : []));
    for (const { controller } of matching) controller.abort(reason);
    await Promise.allSettled(matching.map(({ done }) => done));
  }

  return {
    /** Starts the work, or waits for the running job that has the same key. */
    join<T>(key: string, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
      if (isShutDown) return Promise.reject(new WorkerShutdownError());
      let job = jobs.get(key);
      if (!job) {
        const controller = new AbortController();
        job = { controller, done: work(controller.signal).finally(() => jobs.delete(key)) };
        jobs.set(key, job);
      }
      return job.done as Promise<T>;
    },
    /** Aborts the jobs whose key starts with `prefix`, and waits until they have settled. */
    abort,
    has: (prefix: string) => [...jobs.keys()].some((key) => key.startsWith(prefix)),
    isShutDown: () => isShutDown,
    /** Aborts every job, and refuses new ones. */
    shutDown() {
      isShutDown = true;
      return abort('', new WorkerShutdownError());
    },
  };
}
