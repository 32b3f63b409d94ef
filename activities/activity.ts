import { ApplicationFailure, CancelledFailure, Context } from '@temporalio/activity';
import { milliseconds } from '../contract/duration.ts';
import { toFailure } from '../contract/failure.ts';
import type { FailureCode } from '../contract/failure-codes.ts';
import { formatHeartbeat } from '../contract/heartbeat.ts';
import type { Failure } from '../contract/result.ts';
import {
  HEARTBEATS_PER_TIMEOUT,
  WORKER_SHUTDOWN,
  type FailedStepReport,
  type StepCall,
  type StepReport,
} from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { performStep, type Step } from '../host/lifecycle/perform.ts';
import type { StepOutcome } from '../host/records/record.ts';
import type { RunKey } from '../host/records/run-state.ts';
import { WorkerShutdownError } from '../host/runtime/jobs.ts';
import { unlessAborted } from '../system/promises.ts';

export type HeartbeatDependencies = Pick<Host, 'config' | 'liveActivities' | 'waits'>;

/** Longer intervals overflow a timer. */
const MAX_HEARTBEAT_INTERVAL_MS = 24 * 3600 * 1000;

/** An activity that performs one recorded step of a run. */
export function stepActivity(host: Host, step: Step) {
  return ({ place: stepIndex }: StepCall): Promise<StepReport> =>
    withHeartbeat(host, step.defaultErrorCode, async (caller) =>
      reportOrThrow(await performStep(host, step, { ...caller, stepIndex })),
    );
}

/**
 * Wraps the work of every activity. It sends heartbeats, and turns an error into a failure whose type is its code. On
 * cancellation it only stops waiting: the work continues until the run is closed.
 */
export async function withHeartbeat<T>(
  { config, liveActivities, waits }: HeartbeatDependencies,
  defaultErrorCode: FailureCode,
  work: (caller: RunKey) => Promise<T>,
): Promise<T> {
  const context = Context.current();
  const { workflowId: id = '', runId = '' } = context.info.workflowExecution ?? {};
  const startedAt = Date.now();
  const describe = () => formatHeartbeat({ waitingFor: waits.subjectOf(runId), progress: waits.progressOf(runId) });
  const heartbeat = () => {
    context.heartbeat(describe());
  };
  const usualTimeoutMs = milliseconds(config.timing.heartbeat);
  const timeoutMs = context.info.heartbeatTimeoutMs || usualTimeoutMs;
  const intervalMs = Math.min(timeoutMs / HEARTBEATS_PER_TIMEOUT, MAX_HEARTBEAT_INTERVAL_MS);
  // Heartbeats are billed, so an activity without a timeout for them sends none.
  const timer = context.info.heartbeatTimeoutMs ? setInterval(heartbeat, intervalMs) : undefined;
  const stopTracking = liveActivities.add(runId, {
    id: context.info.activityId,
    hasFastHeartbeat: timeoutMs <= usualTimeoutMs,
  });
  const stopWatching = waits.watch(runId, heartbeat);
  try {
    if (describe() !== '') heartbeat();
    return await unlessAborted(work({ id, runId }), context.cancellationSignal);
  } catch (error) {
    const isCancelled = error instanceof CancelledFailure;
    if (error instanceof WorkerShutdownError || (isCancelled && !context.cancellationDetails?.cancelRequested)) {
      const message = 'The worker stopped waiting for this step, which will be scheduled again.';
      throw ApplicationFailure.create({ type: WORKER_SHUTDOWN, message });
    }
    if (isCancelled || error instanceof ApplicationFailure) throw error;
    throw activityFailure(toFailure(error, defaultErrorCode), { ms: Date.now() - startedAt, found: {} });
  } finally {
    clearInterval(timer);
    stopTracking();
    stopWatching();
  }
}

/** Returns a successful step's report, and throws a failed step's as the activity's failure. */
export function reportOrThrow({ failure, ...report }: StepOutcome): StepReport {
  if (failure) throw activityFailure(failure, report);
  return report;
}

function activityFailure(failure: Failure, report: StepReport): ApplicationFailure {
  const details: [FailedStepReport] = [{ ...report, failure }];
  const error = ApplicationFailure.create({
    type: failure.code,
    message: failure.message,
    nonRetryable: true,
    details,
  });
  // A stack trace would show only this wrapper, and would clutter the UI.
  error.stack = '';
  return error;
}
