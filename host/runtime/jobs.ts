/** The reason of every abort when the worker shuts down. It is no outcome: the next worker takes the work up. */
export class Abandoned extends Error {}

export type Jobs = ReturnType<typeof createJobs>;

interface Job {
  done: Promise<unknown>;
  controller: AbortController;
}

/** The work that is going on in this process. It belongs to no activity, so it outlasts one that times out. */
export function createJobs() {
  const jobs = new Map<string, Job>();
  const watchers = new Set<{ runId: string }>();
  let isClosed = false;

  async function abort(prefix: string, reason: Error): Promise<void> {
    const chosen = [...jobs].flatMap(([key, job]) => (key.startsWith(prefix) ? [job] : []));
    for (const { controller } of chosen) controller.abort(reason);
    await Promise.allSettled(chosen.map(({ done }) => done));
  }

  return {
    /** Starts the work, or joins the job that has this key already. */
    join<T>(key: string, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
      if (isClosed) return Promise.reject(new Abandoned());
      let job = jobs.get(key);
      if (!job) {
        const controller = new AbortController();
        job = { controller, done: work(controller.signal).finally(() => jobs.delete(key)) };
        jobs.set(key, job);
      }
      return job.done as Promise<T>;
    },
    /** Aborts the jobs whose key starts so, and waits until they have let go. */
    abort,
    /** Notes that an activity of this run is live, and so its workflow is too, until the returned function is called. */
    watch(runId: string) {
      const watcher = { runId };
      watchers.add(watcher);
      return () => watchers.delete(watcher);
    },
    watchedRuns: () => new Set([...watchers].map(({ runId }) => runId)),
    has: (prefix: string) => [...jobs.keys()].some((key) => key.startsWith(prefix)),
    isAbandoned: () => isClosed,
    abandonAll() {
      isClosed = true;
      return abort('', new Abandoned());
    },
  };
}
