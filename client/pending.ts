import { setTimeout as sleep } from 'node:timers/promises';
import { hostQueue } from '../contract/fleet.ts';
import { parseHeartbeat } from '../contract/heartbeat.ts';
import { MISSED_REPORTS } from '../contract/host-status.ts';
import { WAITING_ACTIVITIES } from '../contract/steps.ts';
import { printable } from '../contract/text.ts';
import { isDiskFull } from '../system/disk-reserve.ts';
import { firstPayload, type RunRef } from './history.ts';
import { readLastReport } from './host-status.ts';
import { ageOf, listPollers } from './hosts.ts';
import type { Session } from './session.ts';

const NORMAL_QUEUE_DELAY_MS = 500;
const TASK_STATE_SCHEDULED = 1;
const POLL_MS = 500;
const ANNOUNCE_NO_WORKER_MS = 5000;

/** What a run is doing right now. This information is not in its workflow history. */
export interface Pending {
  /** The latest line of git's progress output, if the current step has reported any. */
  progress?: string;
  /** What the current step has been waiting for, if that is more than a second. It follows the words "Waiting for". */
  waitingFor?: string;
  /**
   * How many milliseconds the run's next task has waited while no worker polled its task queue. It stays low while a
   * worker is running, even if that worker is busy.
   */
  unattendedMs: number;
}

export async function readPending(session: Session, { id, runId }: RunRef): Promise<Pending> {
  const { client } = session;
  const { raw, taskQueue, status } = await client.workflow.getHandle(id, runId).describe();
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
  /** Temporal shows a step with slow heartbeats as running for minutes after its worker has died. */
  async function hostDownMs(): Promise<number> {
    const hostId = step?.activityOptions?.taskQueue?.name?.slice(hostQueue(taskQueue, '').length);
    if (!hostId || !WAITING_ACTIVITIES.includes(step?.activityType?.name ?? '')) return 0;
    const { report, ageMs = 0 } = (await readLastReport({ ...session, taskQueue }, hostId)) ?? {};
    return report && ageMs >= MISSED_REPORTS * report.intervalMs ? ageMs : 0;
  }
  const [details, ...waits] = await Promise.all([
    firstPayload(session, activity?.heartbeatDetails),
    unattendedMs(raw.pendingWorkflowTask, taskQueue),
    unattendedMs(step, step?.activityOptions?.taskQueue?.name),
    hostDownMs(),
  ]);
  if (status.name === 'PAUSED') return { waitingFor: 'its workflow to be unpaused in Temporal', unattendedMs: 0 };
  // The embedded server cannot record a step or a heartbeat then.
  const isBlocked = !session.hasTemporalAddress && (await isDiskFull(session.home));
  const diskWait = isBlocked && { waitingFor: `free space on the disk of ${session.home.root}` };
  return { ...parseHeartbeat(details), ...diskWait, unattendedMs: Math.max(0, ...waits) };
}

/** Decides from what a run is doing whether to stop waiting for it. */
export type GiveUpRule = (pending: Pending) => boolean;

/** Waits for `work`, and polls what the run is doing meanwhile. Returns undefined once `shouldGiveUp` says so. */
export async function whilePolling<T>(
  session: Session,
  run: RunRef,
  shouldGiveUp: GiveUpRule,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T | undefined> {
  const done = new AbortController();
  const { signal } = done;
  const poll = async () => {
    for (;;) {
      await sleep(POLL_MS, undefined, { signal });
      const pending = await readPending(session, run).catch(() => undefined);
      if (pending && !signal.aborted && shouldGiveUp(pending)) return undefined;
    }
  };
  try {
    return await Promise.race([work(signal), poll()]);
  } finally {
    done.abort();
  }
}

/** Tells the caller of each new wait, and gives up only once the run has waited `noWorkerMs` for a worker. */
export function announceWaits({ notify }: Session, noWorkerMs = Infinity): GiveUpRule {
  const announced = new Set<string>();
  return ({ waitingFor, unattendedMs }) => {
    if (waitingFor !== undefined && !announced.has(waitingFor)) {
      announced.add(waitingFor);
      notify(`Waiting for ${printable(waitingFor)}.`);
    }
    if (unattendedMs >= ANNOUNCE_NO_WORKER_MS && unattendedMs < noWorkerMs && !announced.has('')) {
      announced.add('');
      notify('Waiting for a worker that is not running. `slipway hosts` shows which host is down.');
    }
    return unattendedMs >= noWorkerMs;
  };
}
