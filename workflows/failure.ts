import { ActivityFailure, ApplicationFailure, rootCause } from '@temporalio/workflow';
import type { Failure, Result } from '../contract/result.ts';
import type { FailedStepReport } from '../contract/steps.ts';
import { wasNotTaken } from './dispatch.ts';

/** What a failed activity reported, if it got to report anything. */
export function failedReport(error: unknown): FailedStepReport | undefined {
  const cause = error instanceof ActivityFailure ? error.cause : undefined;
  return cause instanceof ApplicationFailure ? (cause.details?.[0] as FailedStepReport | undefined) : undefined;
}

export function failureOf(error: unknown, host: string | undefined): Failure {
  if (wasNotTaken(error)) {
    return {
      code: 'HOST_LOST',
      message: `No worker${host === undefined ? '' : ` on ${host}`} took the next step in time, so the outcome is unknown.`,
      hint: 'Start the worker again. It then stops what still runs of this launch, and keeps the work.',
    };
  }
  return failedReport(error)?.failure ?? { code: 'INTERNAL_ERROR', message: rootCause(error) ?? String(error) };
}

/** How a workflow fails: the code is the failure's type, and `detail` its first detail. */
export function workflowFailure({ code, message, hint }: Failure, detail: Result | { failure: Failure }) {
  const text = hint === undefined ? message : `${message}\n${hint}`;
  const error = ApplicationFailure.create({ type: code, message: text, nonRetryable: true, details: [detail] });
  error.stack = '';
  return error;
}
