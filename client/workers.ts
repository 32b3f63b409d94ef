import { setTimeout as sleep } from 'node:timers/promises';
import { LaunchFailure } from '../contract/failure.ts';
import { quoted } from '../contract/text.ts';
import { eventPages, firstPayload, type RunRef } from './history.ts';
import { ageOf, listPollers } from './hosts.ts';
import type { Session } from './session.ts';

const WORKER_WAIT_MS = 3000;
const FIRST_TASK_WAIT_MS = 15_000;
const NORMAL_QUEUE_DELAY_MS = 500;
const TASK_STATE_SCHEDULED = 1;

export const WORKER_HINT = 'Start one with `slipway worker`, against the same server, namespace and task queue.';

/** What a run is doing right now. This information is not in its workflow history. */
export interface Pending {
  /** The latest line of git's progress output, if the current step has reported any. */
  progress?: string;
  /**
   * How many milliseconds the run's next task has waited while no worker polled its task queue. It stays low while a
   * worker is running, even if that worker is busy.
   */
  unattendedMs: number;
}

/**
 * Rejects with `NO_WORKER` if no worker polls the task queue. Call it before waiting for something that needs a worker.
 */
export async function requireWorker(session: Session): Promise<void> {
  const deadline = Date.now() + WORKER_WAIT_MS;
  while ((await listPollers(session.client, session.taskQueue)).length === 0) {
    if (Date.now() > deadline) throw noWorker(session, 'Nothing was started.');
    await sleep(50);
  }
}

function noWorker({ taskQueue }: Session, consequence: string): LaunchFailure {
  return new LaunchFailure('NO_WORKER', `No worker is polling the task queue ${quoted(taskQueue)}. ${consequence}`, {
    hint: WORKER_HINT,
  });
}

export async function readPending(session: Session, { id, runId }: RunRef): Promise<Pending> {
  const { client } = session;
  const { raw, taskQueue } = await client.workflow.getHandle(id, runId).describe();
  // Take the most recently scheduled activity. The list is unordered, and may include a cancelled step.
  const activity = raw.pendingActivities?.toSorted((a, b) => Number(a.activityId) - Number(b.activityId)).at(-1);
  // Ignore pickHost: a launch in the wait queue is waiting for capacity, not for a worker.
  const step = activity?.activityType?.name === 'pickHost' ? undefined : activity;

  async function unattendedMs(
    task: typeof step | typeof raw.pendingWorkflowTask,
    queue?: string | null,
  ): Promise<number> {
    const waitedMs = Number(task?.state) === TASK_STATE_SCHEDULED ? ageOf(task?.scheduledTime) : 0;
    if (waitedMs < NORMAL_QUEUE_DELAY_MS) return 0;
    // Older Temporal servers do not report an activity's task queue.
    if (!queue) return waitedMs;
    // A task also waits a long time behind a backlog. The queue is still being polled then, so count from the last
    // poll.
    const [latest] = await listPollers(client, queue, { activityPollers: task === step });
    return Math.min(waitedMs, latest?.age ?? Infinity);
  }
  const [progress, ...waits] = await Promise.all([
    firstPayload(session, activity?.heartbeatDetails),
    unattendedMs(raw.pendingWorkflowTask, taskQueue),
    unattendedMs(step, step?.activityOptions?.taskQueue?.name),
  ]);
  return { progress: typeof progress === 'string' ? progress : undefined, unattendedMs: Math.max(0, ...waits) };
}

/** Waits for `work`, but gives up with `undefined` once the run has waited `limitMs` for a worker. */
export async function unlessNoWorker<T>(
  session: Session,
  run: RunRef,
  limitMs: number,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T | undefined> {
  const done = new AbortController();
  const { signal } = done;
  const watch = async () => {
    for (;;) {
      await sleep(1000, undefined, { signal });
      const pending = await readPending(session, run).catch(() => undefined);
      if (pending && pending.unattendedMs >= limitMs) return undefined;
    }
  };
  try {
    return await Promise.race([work(signal), watch()]);
  } finally {
    done.abort();
  }
}

/**
 * Rejects with `NO_WORKER` if no worker picks up the run's first workflow task. `requireWorker` is not enough, because
 * Temporal keeps listing a killed worker for a while.
 */
export async function requirePickedUp(session: Session, run: RunRef): Promise<void> {
  const isPickedUp = await unlessNoWorker(session, run, FIRST_TASK_WAIT_MS, async (signal) => {
    for await (const events of eventPages(session, run, true, signal)) {
      if (events.some((event) => event.workflowTaskStartedEventAttributes)) break;
    }
    return true;
  });
  if (!isPickedUp)
    throw noWorker(
      session,
      `${run.id} is queued, and continues when a worker is back. To cancel it, run \`slipway stop ${run.id}\`.`,
    );
}
