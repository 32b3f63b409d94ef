import {
  ActivityCancellationType,
  ActivityFailure,
  ApplicationFailure,
  isCancellation,
  patched,
  scheduleActivity,
  TimeoutFailure,
  workflowInfo,
  type ActivityOptions,
} from '@temporalio/workflow';
import type { Activities } from '../activities/index.ts';
import { hostQueue } from '../contract/fleet.ts';
import {
  DEFAULT_MAX_CRASHES,
  HEARTBEATS_PER_TIMEOUT,
  STEP_LOST,
  WAITING_ACTIVITIES,
  WORKER_SHUTDOWN,
  type Timing,
} from '../contract/steps.ts';

export type ActivityResult<Name extends keyof Activities> = Awaited<ReturnType<Activities[Name]>>;

/** The host that must run an activity, with that host's timeouts. */
export interface TargetHost extends Timing {
  hostId: string;
  /** See `StepPlan.slowHeartbeats`. */
  hasSlowHeartbeats?: boolean;
}

/** The worker died too often during one activity, which may be what kills it. */
export class TooManyCrashesError extends Error {}

/** Temporal requires a start-to-close timeout. Each step enforces its own deadline, so this one is never reached. */
const TEN_YEARS_MS = 10 * 365 * 24 * 3600 * 1000;
/** The timeouts of an activity that any host may run. */
const SHARED_QUEUE_TIMING = { startToCloseMs: 5000, hostLostMs: 600_000 };
const SLOW_HEARTBEATS_PER_HOST_LOST = 10;

/**
 * Runs an activity, and schedules it again if its worker crashes or shuts down.
 *
 * An activity that throws has failed, and is never retried. An activity that lost its worker has no outcome yet, so it
 * is scheduled again. The new activity reattaches to the work that is still running, or returns the saved outcome.
 */
export async function dispatch<Name extends keyof Activities>(
  name: Name,
  argument: Parameters<Activities[Name]>[0],
  options: ActivityOptions & { summary: string },
  targetHost?: TargetHost,
): Promise<ActivityResult<Name>> {
  const routing = targetHost
    ? {
        taskQueue: hostQueue(workflowInfo().taskQueue, targetHost.hostId),
        heartbeatTimeout: heartbeatTimeoutOf(name, targetHost),
        startToCloseTimeout: TEN_YEARS_MS,
      }
    : { startToCloseTimeout: options.startToCloseTimeout ?? SHARED_QUEUE_TIMING.startToCloseMs };
  const { hostLostMs } = targetHost ?? SHARED_QUEUE_TIMING;

  let summarySuffix = '';
  let isSecondWait = false;
  let alreadyWaitedMs = 0;
  let crashes = 0;
  for (;;) {
    const waitMs = Math.max(Math.ceil(hostLostMs / 2 - alreadyWaitedMs), 1);
    try {
      return await scheduleActivity<ActivityResult<Name>>(name, [argument], {
        ...options,
        ...routing,
        summary: options.summary + summarySuffix,
        // The caller names a task queue only for the wait queue, where a launch may wait indefinitely.
        scheduleToStartTimeout: options.taskQueue === undefined ? waitMs : undefined,
        // Cancelling only makes the workflow stop waiting for the activity. The failLaunch step then stops the
        // processes. An activity learns of a cancellation only at its next heartbeat, and failLaunch does not depend on
        // that.
        cancellationType: ActivityCancellationType.TRY_CANCEL,
      });
    } catch (error) {
      // A host counts as lost only after two schedule-to-start timeouts in a row, each half of `hostLostMs`. Temporal's
      // timers also expire while its server is down, so the first timeout may not be the host's fault. The second wait
      // begins only when the server and a worker are back.
      if (isScheduleToStartTimeout(error) ? isSecondWait : !isWorkerLost(error)) throw error;
      isSecondWait = isScheduleToStartTimeout(error);
      if (!isSecondWait && isCrash(error)) crashes++;
      if (crashes >= (targetHost?.maxCrashes ?? DEFAULT_MAX_CRASHES) && patched('limit-crashes'))
        throw new TooManyCrashesError(`The worker died or stopped responding ${crashes} times during ${name}.`);
      summarySuffix = isSecondWait ? ' (last wait for the host)' : ' (reattached)';
      const wasSlow = targetHost && heartbeatTimeoutOf(name, targetHost) > targetHost.heartbeatMs;
      const isLate = wasSlow && timeoutOf(error)?.timeoutType === 'HEARTBEAT' && patched('slow-heartbeats');
      alreadyWaitedMs = isLate ? await measureAbsence(targetHost.hostId, options) : 0;
    }
  }
}

function heartbeatTimeoutOf(name: string, { heartbeatMs, hostLostMs, hasSlowHeartbeats }: TargetHost): number {
  if (!hasSlowHeartbeats || !WAITING_ACTIVITIES.includes(name)) return heartbeatMs;
  return Math.max(heartbeatMs, Math.ceil((HEARTBEATS_PER_TIMEOUT * hostLostMs) / SLOW_HEARTBEATS_PER_HOST_LOST));
}

/**
 * How long a host has been unseen. A slow heartbeat times out minutes after its worker has died, and those minutes count
 * towards `hostLost`. If no worker can tell, the host gets the whole time.
 */
function measureAbsence(hostId: string, { retry }: ActivityOptions): Promise<number> {
  return dispatch('measureAbsence', { hostId }, { retry, summary: 'Check when the host was last seen' }).catch(
    (error: unknown) => {
      if (isCancellation(error)) throw error;
      return 0;
    },
  );
}

/** Whether an activity failed because no worker picked it up in time. */
export function isScheduleToStartTimeout(error: unknown): boolean {
  return timeoutOf(error)?.timeoutType === 'SCHEDULE_TO_START';
}

function timeoutOf(error: unknown): TimeoutFailure | undefined {
  return error instanceof ActivityFailure && error.cause instanceof TimeoutFailure ? error.cause : undefined;
}

/** Whether an activity ended because its worker stopped responding or shut down. */
function isWorkerLost(error: unknown): boolean {
  const cause = error instanceof ActivityFailure ? error.cause : undefined;
  return cause instanceof TimeoutFailure || (cause instanceof ApplicationFailure && cause.type === WORKER_SHUTDOWN);
}

/** Whether an activity's worker died or stopped responding, as opposed to shutting down in order. */
function isCrash(error: unknown): boolean {
  const cause = error instanceof ActivityFailure ? error.cause : undefined;
  return cause instanceof TimeoutFailure || (cause instanceof ApplicationFailure && cause.details?.[0] === STEP_LOST);
}
