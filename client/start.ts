// The `launch`, `resume` and `remove` workflows all use the launch id as their workflow id. Temporal therefore runs
// only one of them at a time for a launch, and a completed `remove` workflow marks the id as free to use again.
import { randomBytes } from 'node:crypto';
import { WorkflowExecutionAlreadyStartedError, type WorkflowStartOptions } from '@temporalio/client';
import { isRejectedBeforeRun, launchExists, launchRunning } from '../contract/failure.ts';
import { parseLaunchInput } from '../contract/parse-request.ts';
import { repoName } from '../contract/repo.ts';
import type { LaunchInput, ResumeChanges } from '../contract/request.ts';
import { isSameRequest } from '../contract/same-request.ts';
import { launchMemo, launchSummary } from '../contract/summary.ts';
import { findLaunch, requireEnded, requireLaunch } from './find.ts';
import type { RunRef } from './history.ts';
import { requireNotDown } from './host-status.ts';
import { attributesOf, orWithoutAttribute } from './search-attribute.ts';
import type { Session } from './session.ts';
import { describeExecution } from './workflow-status.ts';

export type StartedRun = RunRef & { isNew: boolean };

/**
 * Starts a launch. If the same id and request were already started, returns that run instead, so an event that is
 * delivered twice never runs the launch again.
 */
export async function startLaunch(session: Session, requested: LaunchInput): Promise<StartedRun> {
  const request = { id: generateId(requested), ...requested };
  const { id } = request;
  const memo = launchMemo(request);
  const options = { args: [request], staticSummary: launchSummary(request), memo };
  const start = (workflowIdReusePolicy?: 'REJECT_DUPLICATE') =>
    orWithoutAttribute(session, () => {
      const typedSearchAttributes = attributesOf(session, memo?.slipway);
      return startWorkflow(session, id, 'launch', { ...options, workflowIdReusePolicy, typedSearchAttributes });
    });
  const run = (await start('REJECT_DUPLICATE')) ?? (await findDuplicate(session, request)) ?? (await start());
  // Two callers can both find that an id is free. The caller that loses the race to start it looks up the winner's run.
  const found = run ?? (await findDuplicate(session, request));
  if (!found) throw launchExists(id);
  return found;
}

export async function startResume(session: Session, id: string, changes: ResumeChanges): Promise<StartedRun> {
  // Resume even if Temporal has no such workflow: a host may still have a launch whose history Temporal has deleted.
  const latest = await describeExecution(session, id);
  const last = latest && (await (latest.type === 'resume' ? findLaunch : requireLaunch)(session, id));
  if (last) await requireEnded(session, last);
  const staticSummary = `Resume ${last ? launchSummary(last.result) : ''}`;
  const hostId = last?.result.hostId;
  await requireNotDown(session, hostId);
  const run = await startWorkflow(session, id, 'resume', {
    args: hostId ? [changes, hostId] : [changes],
    staticSummary,
  });
  if (!run) throw launchRunning(id);
  return run;
}

/** Starts a workflow with the given id. Returns undefined if Temporal refuses because the id is or was in use. */
export async function startWorkflow(
  { client, taskQueue }: Session,
  id: string,
  type: string,
  options: Partial<WorkflowStartOptions>,
): Promise<StartedRun | undefined> {
  try {
    const handle = await client.workflow.start(type, { args: [], ...options, taskQueue, workflowId: id });
    return { id, runId: handle.firstExecutionRunId, isNew: true };
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return undefined;
    throw error;
  }
}

/**
 * Finds the existing launch with this id, and throws `LAUNCH_EXISTS` if its request differs. Returns undefined if the
 * id is free, because the launch was removed or all of its runs were refused.
 */
export async function findDuplicate(
  session: Session,
  request: LaunchInput & { id: string },
): Promise<StartedRun | undefined> {
  const original = await findLaunch(session, request.id, ['launch']);
  if (!original || isRejectedBeforeRun(original.result.failure?.code)) return undefined;
  if (!isSameRequest(parseLaunchInput(original.argument), request)) throw launchExists(request.id);
  const { id, runId } = await requireLaunch(session, request.id);
  return { id, runId, isNew: false };
}

function generateId({ repo, pr, from = '' }: LaunchInput): string {
  const words = [
    ...((repo === undefined ? from.replace(/-[\da-f]{8}$/, '') : repoName(repo))
      .toLowerCase()
      .slice(0, 30)
      .match(/[a-z\d]+/g) ?? []),
    ...(pr ? [`pr${pr}`] : []),
  ];
  return [...words, randomBytes(4).toString('hex')].join('-');
}
