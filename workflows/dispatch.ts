import {
  ActivityCancellationType,
  ActivityFailure,
  ApplicationFailure,
  scheduleActivity,
  TimeoutFailure,
  workflowInfo,
  type ActivityOptions,
} from '@temporalio/workflow';
import type { Activities } from '../activities/index.ts';
import { hostQueue } from '../contract/fleet.ts';
import { WORKER_SHUTDOWN, type Timing } from '../contract/steps.ts';

export type Answer<Name extends keyof Activities> = Awaited<ReturnType<Activities[Name]>>;

/** The host that a step is for. */
export interface Destination extends Timing {
  hostId: string;
}

/** Deadlines are the step's own business, so Temporal's is out of reach. */
const NO_DEADLINE = 10 * 365 * 24 * 3600 * 1000;
const ANY_HOST = { answerMs: 5000, hostLostMs: 600_000 };

/**
 * Runs a step once, without losing it to a crash. A step that throws has failed, and that is final. A step whose worker
 * went away has not ended at all: it is scheduled anew, and adopts the work or the outcome that is there.
 */
export async function dispatch<Name extends keyof Activities>(
  name: Name,
  argument: Parameters<Activities[Name]>[0],
  options: ActivityOptions & { summary: string },
  destination?: Destination,
): Promise<Answer<Name>> {
  const placement = destination
    ? {
        taskQueue: hostQueue(workflowInfo().taskQueue, destination.hostId),
        heartbeatTimeout: destination.heartbeatMs,
        startToCloseTimeout: NO_DEADLINE,
      }
    : { startToCloseTimeout: ANY_HOST.answerMs };
  const { hostLostMs } = destination ?? ANY_HOST;

  let note = '';
  let isLastCall = false;
  for (;;) {
    try {
      return await scheduleActivity<Answer<Name>>(name, [argument], {
        ...options,
        ...placement,
        summary: options.summary + note,
        // A launch that stands in line, on a queue that the caller names, waits for as long as it takes.
        scheduleToStartTimeout: options.taskQueue === undefined ? Math.ceil(hostLostMs / 2) : undefined,
        // A cancel only ends the wait. What runs is stopped by failLaunch, which need not wait for a heartbeat.
        cancellationType: ActivityCancellationType.TRY_CANCEL,
      });
    } catch (error) {
      // The wait also runs out while the server is down, so a host gets a last call before it counts as lost.
      if (wasNotTaken(error) ? isLastCall : !hasLostItsWorker(error)) throw error;
      isLastCall = wasNotTaken(error);
      note = isLastCall ? ' (last call for the host)' : ' (reattached)';
    }
  }
}

export function wasNotTaken(error: unknown): boolean {
  const cause = error instanceof ActivityFailure ? error.cause : undefined;
  return cause instanceof TimeoutFailure && cause.timeoutType === 'SCHEDULE_TO_START';
}

function hasLostItsWorker(error: unknown): boolean {
  const cause = error instanceof ActivityFailure ? error.cause : undefined;
  return cause instanceof TimeoutFailure || (cause instanceof ApplicationFailure && cause.type === WORKER_SHUTDOWN);
}
