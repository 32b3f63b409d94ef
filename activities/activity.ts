import { ApplicationFailure, CancelledFailure, Context } from '@temporalio/activity';
import { milliseconds } from '../contract/duration.ts';
import { toFailure, type FailureCode } from '../contract/failure.ts';
import type { Failure } from '../contract/result.ts';
import { WORKER_SHUTDOWN, type StepCall, type FailedStepReport, type StepReport } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import type { Outcome } from '../host/records/record.ts';
import { Abandoned } from '../host/runtime/jobs.ts';
import { perform, type Step } from '../host/lifecycle/perform.ts';
import type { RunKey } from '../host/context/run-context.ts';
import { unlessAborted } from '../system/promises.ts';

export interface Caller extends RunKey {
  /** Shows in the Temporal UI and in `slipway run`, as the activity's heartbeat. */
  onProgress: (text: string) => void;
}

/** An activity that is one recorded step of a run. */
export function stepActivity(host: Host, step: Step) {
  return ({ place }: StepCall): Promise<StepReport> =>
    attend(host, step.failsAs, async (caller) => reportOf(await perform(host, step, { ...caller, place })));
}

/**
 * What every activity does around its work: it heartbeats, turns an error into a failure whose type is its code, and
 * stops waiting when it is cancelled. The work itself goes on, since only closing the run stops things.
 */
export async function attend<T>(host: Host, failsAs: FailureCode, work: (caller: Caller) => Promise<T>): Promise<T> {
  const context = Context.current();
  const { workflowId: id = '', runId = '' } = context.info.workflowExecution ?? {};
  const startedAt = Date.now();
  let progress: string | undefined;
  let isWaiting = true;
  const beat = () => {
    if (isWaiting) context.heartbeat(progress);
  };
  const timer = setInterval(beat, (context.info.heartbeatTimeoutMs || milliseconds(host.config.timing.heartbeat)) / 4);
  const leave = host.jobs.watch(runId);
  try {
    const onProgress = (text: string) => {
      progress = text;
      beat();
    };
    return await unlessAborted(work({ id, runId, onProgress }), context.cancellationSignal);
  } catch (error) {
    const isCancelled = error instanceof CancelledFailure;
    if (error instanceof Abandoned || (isCancelled && !context.cancellationDetails?.cancelRequested)) {
      throw ApplicationFailure.create({ type: WORKER_SHUTDOWN, message: 'The worker let go of this step.' });
    }
    if (isCancelled || error instanceof ApplicationFailure) throw error;
    throw activityFailure(toFailure(error, failsAs), { ms: Date.now() - startedAt, found: {} });
  } finally {
    isWaiting = false;
    clearInterval(timer);
    leave();
  }
}

export function reportOf({ failure, ...report }: Outcome): StepReport {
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
  // The code and the message say it all; a trace of this wrapper would only fill the UI.
  error.stack = '';
  return error;
}
