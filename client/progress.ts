import { isMapping } from '../contract/parse.ts';
import type { Result } from '../contract/result.ts';
import {
  addStep,
  emptyResult,
  hasEnded,
  STEP_NAMES,
  withOutcomeInRuns,
  type FailedStepReport,
  type StepReport,
  type StepName,
} from '../contract/steps.ts';
import { eventPages, failureDetail, firstPayload, type Follow, type HistoryEvent, type RunRef } from './history.ts';
import type { Session } from './session.ts';
import { addSteeringEvent, type Steering } from './steering-events.ts';

/** A run's progress so far, as `Launch.watch` yields it. */
export interface Progress {
  /** The result so far. */
  result: Result;
  /** The step that is running. Absent between steps, and once the run has ended. */
  step?: StepName;
}

/** A run's state, rebuilt from its workflow history. */
export interface RunView extends Progress, RunRef {
  /** The id of the history event that scheduled `step`. */
  scheduledEventId?: string;
  /** The workflow's first argument. */
  argument?: unknown;
  /** The workflow was asked to stop. */
  isStopRequested?: boolean;
  /** The workflow was terminated or timed out, so failLaunch did not run and only the host knows the final result. */
  endedWithoutCleanup?: boolean;
}

/**
 * Yields the run's state after each page of its history. It needs no worker. With `follow` it long-polls, so each
 * change arrives immediately. The result is built with `addStep`, as it is in the workflow and in the host's record.
 */
export async function* runViews(session: Session, run: RunRef, follow: Follow, signal?: AbortSignal) {
  let view: RunView = { ...run, result: emptyResult(run.id) };
  let steering: Steering = { waiting: [] };
  for await (const events of eventPages(session, run, follow, signal)) {
    for (const event of events) {
      view = { ...view, ...(await changesFromEvent(session, view, event)) };
      steering = await addSteeringEvent(session, steering, event);
    }
    if (events.length > 0)
      yield { ...view, result: { ...withSteering(view.result, steering), ui: uiUrl(session, run) } };
  }
}

/** A workflow that is cancelled or terminated returns no result, so only its history says what was left undelivered. */
function withSteering(result: Result, { waiting, question }: Steering): Result {
  if (!hasEnded(result))
    return { ...result, ...(question && { question }), ...(waiting.length > 0 && { waitingMessages: waiting.length }) };
  return withOutcomeInRuns({ ...result, ...(waiting.length > 0 && { undelivered: waiting }) });
}

/** Returns the run's current state, or with `follow` waits for its final state. */
export async function readRun(session: Session, run: RunRef, follow = false, signal?: AbortSignal): Promise<RunView> {
  let last: RunView = { ...run, result: emptyResult(run.id) };
  for await (last of runViews(session, run, follow && 'closed', signal));
  return last;
}

async function changesFromEvent(
  session: Session,
  { result, step, scheduledEventId }: RunView,
  event: HistoryEvent,
): Promise<Partial<RunView>> {
  const started = event.workflowExecutionStartedEventAttributes;
  if (started) return { argument: await firstPayload(session, started.input) };

  if (event.workflowExecutionCancelRequestedEventAttributes) return { isStopRequested: true };
  const scheduled = event.activityTaskScheduledEventAttributes;
  // Other activities run beside a step.
  const scheduledStep = STEP_NAMES.find((name) => name === scheduled?.activityType?.name);
  if (scheduled) return scheduledStep ? { step: scheduledStep, scheduledEventId: String(event.eventId) } : {};

  const { activityTaskCompletedEventAttributes: completed, activityTaskFailedEventAttributes: failed } = event;
  const report = completed
    ? await firstPayload(session, completed.result)
    : await failureDetail(session, failed?.failure);
  // Accept only the current step's report: a cancelled step can still report after the workflow has moved on.
  if (step && isMapping(report) && String((completed ?? failed)?.scheduledEventId) === scheduledEventId) {
    const next = addStep(result, step, report as unknown as StepReport);
    // Add the warning here, because a cancelled workflow returns no result that could contain it.
    const cleanupFailure = step === 'failLaunch' && (report as Partial<FailedStepReport>).failure;
    if (cleanupFailure) next.warnings.push(`The clean-up did not finish: ${cleanupFailure.message}`);
    // Keep the previous state until the workflow closes, because the launch's id is still in use until then.
    return { step: undefined, result: hasEnded(next) ? { ...next, state: result.state } : next };
  }
  return changesFromCloseEvent(session, result, event);
}

async function changesFromCloseEvent(session: Session, result: Result, event: HistoryEvent): Promise<Partial<RunView>> {
  const completed = event.workflowExecutionCompletedEventAttributes;
  if (completed) return { step: undefined, result: (await firstPayload(session, completed.result)) as Result };

  const failed = event.workflowExecutionFailedEventAttributes;
  if (failed) {
    const failure = { code: 'INTERNAL_ERROR', message: failed.failure?.message ?? '' } as const;
    const detail = (await failureDetail(session, failed.failure)) as Result | undefined;
    return { step: undefined, result: detail ?? { ...result, state: 'failed', failure } };
  }
  if (event.workflowExecutionCanceledEventAttributes)
    return { step: undefined, result: { ...result, waiting: undefined, state: 'stopped' } };

  const ending = event.workflowExecutionTerminatedEventAttributes
    ? 'was terminated'
    : event.workflowExecutionTimedOutEventAttributes && 'timed out';
  if (!ending) return {};
  const warnings = [...result.warnings, `The workflow ${ending}, so its host stops the launch by itself.`];
  return {
    step: undefined,
    endedWithoutCleanup: true,
    result: { ...result, waiting: undefined, state: 'stopped', warnings },
  };
}

function uiUrl({ ui, client }: Session, { id, runId }: RunRef): string | undefined {
  const path = ['namespaces', client.options.namespace, 'workflows', id, runId, 'timeline'].map(encodeURIComponent);
  return ui && `${ui.replace(/\/$/, '')}/${path.join('/')}`;
}
