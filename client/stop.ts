import { randomUUID } from 'node:crypto';
import { commandLine } from '../contract/command-line.ts';
import { toFailure } from '../contract/failure.ts';
import { operationId, operationIdPrefix } from '../contract/id.ts';
import { hasEnded } from '../contract/steps.ts';
import { releaseReserve } from '../system/disk-reserve.ts';
import { requireLaunch } from './find.ts';
import { readArgument, type RunRef } from './history.ts';
import { awaitClose } from './operations.ts';
import { whilePolling, type GiveUpRule } from './pending.ts';
import { readRun, type RunView } from './progress.ts';
import type { Session } from './session.ts';
import { startWorkflow } from './start.ts';
import { ignoreEnded, IS_OPEN, isClosed } from './workflow-status.ts';

/** Options for `Launch.stop`. */
export interface StopOptions {
  /**
   * Also ends a snapshot or a cleanup script that the stop has to wait for. The workspace then stays.
   *
   * @default false
   */
  force?: boolean;
}

/** The workflows that work on a finished launch, with the word for each in a message. */
const OPERATIONS: Record<string, string> = {
  apply: 'apply',
  push: 'push',
  publish: 'publishing',
  snapshot: 'snapshot',
  remove: 'removal',
};
const NO_WORKER_TIMEOUT_MS = 5000;
/** A wait is reported after a second, so a stop answers when one has lasted five. */
const MAX_REPORTED_WAIT_MS = 4000;

/** Stops a launch's run, and any operation on it. What is still going on when it answers is named in a warning. */
export async function stopLaunch(session: Session, id: string, { force = false }: StopOptions): Promise<RunView> {
  await releaseReserve(session.home, 'stop');
  const view = await requireLaunch(session, id);
  const [stopped, notes] = await Promise.all([
    hasEnded(view.result) ? view : stopRun(session, view, force),
    stopOperations(session, id),
  ]);
  return withWarnings(stopped, notes);
}

async function stopRun(session: Session, view: RunView, force: boolean): Promise<RunView> {
  const { id, result } = view;
  await cancel(session, view);
  const { shouldGiveUp, describeDelay } = createGiveUpRule();
  const interruptAndCheck: GiveUpRule = (pending) => {
    if (force && pending.waitingFor !== undefined && result.hostId !== undefined)
      startWorkflow(session, operationId(id, 'interrupt', randomUUID()), 'interrupt', {
        args: [id, result.hostId],
      }).catch(() => undefined);
    return shouldGiveUp(pending);
  };
  const ended = await whilePolling(session, view, interruptAndCheck, (signal) => readRun(session, view, true, signal));
  const advice = `\`${commandLine('wait', id)}\` waits for the end, and \`${commandLine('stop', id, '--force')}\` ends a snapshot or a cleanup script.`;
  return ended ?? withWarnings(view, [describeDelay(advice)]);
}

/** Returns a sentence about each operation that was running. */
async function stopOperations(session: Session, id: string): Promise<string[]> {
  const query = `WorkflowType IN ('${Object.keys(OPERATIONS).join("', '")}') AND ${IS_OPEN}`;
  const running = [];
  try {
    for await (const { workflowId, runId, type } of session.client.workflow.list({ query }))
      if (await isOperationOn(session, id, { id: workflowId, runId }, type))
        running.push({ id: workflowId, runId, name: OPERATIONS[type] ?? type });
  } catch (error) {
    return [`Temporal did not list its workflows, so no apply or push was stopped: ${toFailure(error).message}`];
  }
  return (await Promise.all(running.map((run) => stopOperation(session, run, run.name)))).flat();
}

/** One launch's id can begin with another's, so the workflow's id alone does not tell. */
async function isOperationOn(session: Session, id: string, run: RunRef, type: string): Promise<boolean> {
  if (type === 'remove') return run.id === id;
  return run.id.startsWith(operationIdPrefix(id)) && (await readArgument(session, run)) === id;
}

async function stopOperation(session: Session, run: RunRef, name: string): Promise<string[]> {
  // Temporal's list lags, so the operation may have ended before this stop.
  if (isClosed(await session.client.workflow.getHandle(run.id, run.runId).describe())) return [];
  await cancel(session, run);
  const { shouldGiveUp, describeDelay } = createGiveUpRule();
  const hasFinished = `Its ${name} could no longer be stopped, and has ended by itself.`;
  const outcome = await whilePolling(session, run, shouldGiveUp, (signal) =>
    awaitClose(session, run, signal).then(
      () => hasFinished,
      (error: unknown) => (toFailure(error).code === 'STOPPED' ? `Its ${name} was stopped.` : hasFinished),
    ),
  );
  return [outcome ?? describeDelay('An operation that has begun to write is not stopped.')];
}

/** Gives up when no worker is running, or when the run has been waiting for too long. */
function createGiveUpRule() {
  let wait: { subject: string; since: number } | undefined;
  let hasNoWorker = false;
  const shouldGiveUp: GiveUpRule = ({ waitingFor, unattendedMs }) => {
    hasNoWorker = unattendedMs >= NO_WORKER_TIMEOUT_MS;
    wait = waitingFor === undefined ? undefined : { subject: waitingFor, since: wait?.since ?? Date.now() };
    return hasNoWorker || (wait !== undefined && Date.now() - wait.since >= MAX_REPORTED_WAIT_MS);
  };
  const describeDelay = (advice: string) =>
    hasNoWorker || !wait
      ? 'No worker is up for this launch. The stop is recorded, and takes effect when one returns.'
      : `The stop is recorded, and is waiting for ${wait.subject}. ${advice}`;
  return { shouldGiveUp, describeDelay };
}

async function cancel({ client }: Session, { id, runId }: RunRef): Promise<void> {
  await ignoreEnded(client.workflow.getHandle(id, runId).cancel());
}

function withWarnings(view: RunView, warnings: string[]): RunView {
  return { ...view, result: { ...view.result, warnings: [...view.result.warnings, ...warnings] } };
}
