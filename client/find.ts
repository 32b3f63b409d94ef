import type { WorkflowExecutionDescription } from '@temporalio/client';
import { isRejectedBeforeRun, launchNotFound, launchRunning, type FailureCode } from '../contract/failure.ts';
import { idSchema } from '../contract/fields.ts';
import type { Result } from '../contract/result.ts';
import { hasEnded } from '../contract/steps.ts';
import { announceWaits, whilePolling } from './pending.ts';
import { readRun, type RunView } from './progress.ts';
import type { Session } from './session.ts';
import { describeExecution } from './workflow-status.ts';

const NO_WORKER_TIMEOUT_MS = 5000;

/** The workflow types that run an agent. */
export const RUN_TYPES = ['launch', 'resume'];

/**
 * Finds the run that holds a launch's current state: the latest run that was not rejected (see `isRejectedBeforeRun`).
 * If every run was rejected, returns the latest rejected `launch` run. Runs from before a completed `remove` are
 * ignored.
 */
export async function findLaunch(session: Session, id: string, types = RUN_TYPES, excludedRunId?: string) {
  let refused: RunView | undefined;
  let resuming: RunView | undefined;
  for await (const { type, runId, status } of executionsNewestFirst(session, id)) {
    if (type === 'remove' && status.name === 'COMPLETED') break;
    if (!types.includes(type) || runId === excludedRunId) continue;
    const view = await readRun(session, { id, runId });
    const { run, failure } = view.result;
    const isUnrecordedResume = type === 'resume' && run === undefined;
    if (isRejectedBeforeRun(failure?.code) || (isUnrecordedResume && isUnreachable(failure?.code))) {
      if (type === 'launch') refused ??= view;
    } else if (isUnrecordedResume) resuming ??= view;
    else return resuming ? withFieldsOf(view.result, resuming) : view;
  }
  return resuming ?? refused;
}

/** Whether a resume with this failure never got to the launch, which is then as it was. */
function isUnreachable(code: FailureCode | undefined): boolean {
  return code === 'HOST_LOST' || code === 'STORAGE_UNAVAILABLE' || code === 'STORAGE_UNREADABLE';
}

/** Until a host has recorded a resume, that run knows only the fields that are to change. */
function withFieldsOf(earlier: Result, view: RunView): RunView {
  const { repo, pr, tag, commit, from, rerunOf, task, labels, executor, group, owner, host, hostId } = earlier;
  const { result } = view;
  return {
    ...view,
    result: {
      ...{ repo, pr, tag, commit, from, rerunOf, task, group, owner, hostId },
      ...((result.hostId ?? hostId) === hostId && { host }),
      ...result,
      executor,
      labels: { ...labels, ...result.labels },
    },
  };
}

/** Whether a launch was removed after this run of it. */
export async function wasRemovedSince(session: Session, id: string, runId: string): Promise<boolean> {
  let isRemoved = false;
  for await (const execution of executionsNewestFirst(session, id)) {
    if (execution.runId === runId) return isRemoved;
    isRemoved ||= execution.type === 'remove' && execution.status.name === 'COMPLETED';
  }
  return false;
}

export async function requireLaunch(session: Session, id: string): Promise<RunView> {
  const view = await findLaunch(session, id);
  if (!view) throw launchNotFound(id);
  return view;
}

/**
 * Returns a run's final result, or throws `LAUNCH_RUNNING`. A run that was stopped is waited for, because `stop` answers
 * before a long snapshot or cleanup script has ended.
 */
export async function requireEnded(session: Session, view: RunView): Promise<Result> {
  if (hasEnded(view.result)) return view.result;
  const giveUp = announceWaits(session, NO_WORKER_TIMEOUT_MS);
  const ended =
    view.isStopRequested &&
    (await whilePolling(session, view, giveUp, (signal) => readRun(session, view, true, signal)));
  if (!ended) throw launchRunning(view.id);
  return ended.result;
}

/**
 * All workflow executions with this id. Temporal's list API lags slightly, so the latest execution is fetched directly.
 */
async function* executionsNewestFirst(session: Session, id: string): AsyncGenerator<WorkflowExecutionDescription> {
  const latest = idSchema.safeParse(id).success ? await describeExecution(session, id) : undefined;
  if (!latest) return;
  yield latest;
  const earlier = [];
  // Temporal on SQLite finds nothing for a value with a double quote, a backslash or a line break, however it is escaped.
  const start = id.replace(/["'\\\p{Cc}].*/su, '');
  const query = `WorkflowId ${start === id ? '=' : 'STARTS_WITH'} '${start}'`;
  for await (const execution of session.client.workflow.list({ query })) {
    if (execution.workflowId === id && execution.runId !== latest.runId) earlier.push(execution);
  }
  for (const { runId } of earlier.sort((a, b) => b.startTime.getTime() - a.startTime.getTime())) {
    yield await session.client.workflow.getHandle(id, runId).describe();
  }
}
