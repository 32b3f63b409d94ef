import { isMapping } from '../contract/parse.ts';
import type { Result } from '../contract/result.ts';
import {
  addStep,
  emptyResult,
  hasEnded,
  type FailedStepReport,
  type StepReport,
  type StepName,
} from '../contract/steps.ts';
import { eventPages, failureDetail, firstPayload, type Follow, type HistoryEvent, type RunRef } from './history.ts';
import type { Session } from './session.ts';

/** A run as its history tells it so far. */
export interface Progress {
  result: Result;
  /** The step that is under way. */
  step?: StepName;
}

export interface RunView extends Progress, RunRef {
  /** The event that scheduled `step`. */
  stepEvent?: string;
  /** What the workflow was started with. */
  argument?: unknown;
  /** The workflow closed without its failure path, so only the host knows the rest. */
  wasCutOff?: boolean;
}

/** The run after each page of its history. This needs no worker, and with `follow` it is pushed, not polled. */
export async function* views(session: Session, run: RunRef, follow: Follow, signal?: AbortSignal) {
  let view: RunView = { ...run, result: emptyResult(run.id) };
  for await (const events of eventPages(session, run, follow, signal)) {
    for (const event of events) view = { ...view, ...(await changeBy(session, view, event)) };
    if (events.length > 0) yield { ...view, result: { ...view.result, ui: uiPage(session, run) } };
  }
}

export async function readRun(session: Session, run: RunRef, follow = false, signal?: AbortSignal): Promise<RunView> {
  let last: RunView = { ...run, result: emptyResult(run.id) };
  for await (last of views(session, run, follow && 'closed', signal));
  return last;
}

async function changeBy(
  session: Session,
  { result, step, stepEvent }: RunView,
  event: HistoryEvent,
): Promise<Partial<RunView>> {
  const started = event.workflowExecutionStartedEventAttributes;
  if (started) return { argument: await firstPayload(session, started.input) };

  const scheduled = event.activityTaskScheduledEventAttributes;
  if (scheduled) return { step: scheduled.activityType?.name as StepName, stepEvent: String(event.eventId) };

  const { activityTaskCompletedEventAttributes: completed, activityTaskFailedEventAttributes: failed } = event;
  const report = completed
    ? await firstPayload(session, completed.result)
    : await failureDetail(session, failed?.failure);
  // A step that was cancelled can still report, after the workflow has moved on.
  if (step && isMapping(report) && String((completed ?? failed)?.scheduledEventId) === stepEvent) {
    // Only the workflow's own close ends a launch: until then its id is still taken.
    const next = addStep(result, step, report as unknown as StepReport);
    // A workflow that is cancelled has no result to carry this in.
    const trouble = step === 'failLaunch' && (report as Partial<FailedStepReport>).failure;
    if (trouble) next.warnings.push(`The clean-up did not finish: ${trouble.message}`);
    return { step: undefined, result: hasEnded(next) ? { ...next, state: result.state } : next };
  }
  return closing(session, result, event);
}

async function closing(session: Session, result: Result, event: HistoryEvent): Promise<Partial<RunView>> {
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

  const how = event.workflowExecutionTerminatedEventAttributes
    ? 'was terminated'
    : event.workflowExecutionTimedOutEventAttributes && 'timed out';
  if (!how) return {};
  const warnings = [...result.warnings, `The workflow ${how}, so its host stops the launch by itself.`];
  return { step: undefined, wasCutOff: true, result: { ...result, waiting: undefined, state: 'stopped', warnings } };
}

function uiPage({ ui, client }: Session, { id, runId }: RunRef): string | undefined {
  const path = ['namespaces', client.options.namespace, 'workflows', id, runId, 'timeline'].map(encodeURIComponent);
  return ui && `${ui.replace(/\/$/, '')}/${path.join('/')}`;
}
