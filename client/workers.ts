import { setTimeout as sleep } from 'node:timers/promises';
import { LaunchFailure } from '../contract/failure.ts';
import { quoted } from '../contract/text.ts';
import { eventPages, firstPayload, type RunRef } from './history.ts';
import { ageOf, listPollers } from './hosts.ts';
import type { Session } from './session.ts';

const WORKER_WAIT_MS = 3000;
const FIRST_TASK_WAIT_MS = 15_000;
const USUAL_WAIT_MS = 500;
const SCHEDULED = 1;

export const WORKER_HINT = 'Start one with `slipway worker`, against the same server, namespace and task queue.';

/** What a run is doing right now, which its history does not hold. */
export interface Pending {
  /** The latest line of git's progress. */
  progress?: string;
  /** How long the next piece of work has waited while no worker took any from its queue. A busy worker keeps it low. */
  unattendedMs: number;
}

/** For calls that wait for an answer, which without a worker would never come. */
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
  // They come in no order, and a cancelled step may be among them.
  const activity = raw.pendingActivities?.toSorted((a, b) => Number(a.activityId) - Number(b.activityId)).at(-1);
  // A launch that stands in line waits for room, and not for a worker.
  const step = activity?.activityType?.name === 'pickHost' ? undefined : activity;

  async function unattendedMs(
    task: typeof step | typeof raw.pendingWorkflowTask,
    queue?: string | null,
  ): Promise<number> {
    const waitedMs = Number(task?.state) === SCHEDULED ? ageOf(task?.scheduledTime) : 0;
    if (waitedMs < USUAL_WAIT_MS) return 0;
    // Older servers do not name a step's queue.
    if (!queue) return waitedMs;
    // Behind a backlog a task waits for long too, but its queue is polled all the while.
    const [latest] = await listPollers(client, queue, { ofActivities: task === step });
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
export async function unlessUnattended<T>(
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

/** Temporal lists a killed worker for a while, so only a run that nobody takes proves that there is none. */
export async function requireTaken(session: Session, run: RunRef): Promise<void> {
  const isTaken = await unlessUnattended(session, run, FIRST_TASK_WAIT_MS, async (signal) => {
    for await (const events of eventPages(session, run, true, signal)) {
      if (events.some((event) => event.workflowTaskStartedEventAttributes)) break;
    }
    return true;
  });
  if (!isTaken)
    throw noWorker(session, `${run.id} is queued, and goes on when one returns; \`slipway stop ${run.id}\` drops it.`);
}
