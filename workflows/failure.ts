import { ActivityFailure, ApplicationFailure, rootCause } from '@temporalio/workflow';
import { LaunchFailure, toFailure } from '../contract/failure.ts';
import type { Failure, Result } from '../contract/result.ts';
import type { FailedStepReport } from '../contract/steps.ts';
import { isScheduleToStartTimeout, TooManyCrashesError } from './dispatch.ts';

/** The report that a failed activity attached to its error. Undefined if it failed without one, as on a timeout. */
export function failedStepReport(error: unknown): FailedStepReport | undefined {
  const cause = error instanceof ActivityFailure ? error.cause : undefined;
  return cause instanceof ApplicationFailure ? (cause.details?.[0] as FailedStepReport | undefined) : undefined;
}

/** Converts an activity's error to a `Failure`. `host` is the host's name, for the message. */
export function toStepFailure(error: unknown, host: string | undefined): Failure {
  if (isScheduleToStartTimeout(error)) {
    return {
      code: 'HOST_LOST',
      message: `No worker${host === undefined ? '' : ` on ${host}`} took the next step in time, so the outcome is unknown.`,
      hint: 'Start the worker again. It then stops the remaining processes of this launch, and keeps the work. If the host is gone for good, `slipway rm` frees the id.',
    };
  }
  if (error instanceof TooManyCrashesError) {
    const hint =
      "The step may be what kills the worker: see the worker's log. `maxCrashes` in its configuration sets the limit.";
    return { code: 'WORKER_FAILED', message: error.message, hint };
  }
  if (error instanceof LaunchFailure) return error.toJSON();
  return failedStepReport(error)?.failure ?? { code: 'INTERNAL_ERROR', message: rootCause(error) ?? String(error) };
}

/**
 * Creates the error that fails a workflow. The failure code becomes the error's type, and `detail` its first detail.
 */
export function workflowFailure({ code, message, hint }: Failure, detail: Result | { failure: Failure }) {
  const text = hint === undefined ? message : `${message}\n${hint}`;
  const error = ApplicationFailure.create({ type: code, message: text, nonRetryable: true, details: [detail] });
  error.stack = '';
  return error;
}

/** Makes an Update's validator of a function that throws a `LaunchFailure`. The caller gets it as a workflow's failure. */
export function validatorOf(validate: (input: unknown) => void): (input: unknown) => void {
  return (input) => {
    try {
      validate(input);
    } catch (error) {
      const failure = toFailure(error);
      throw workflowFailure(failure, { failure });
    }
  };
}
