import { randomBytes } from 'node:crypto';
import { WorkflowExecutionAlreadyStartedError, type WorkflowStartOptions } from '@temporalio/client';
import { isRefusal, launchExists, launchRunning } from '../contract/failure.ts';
import { parseRequest } from '../contract/parse-request.ts';
import { repoName } from '../contract/repo.ts';
import type { LaunchRequest, RequestChanges } from '../contract/request.ts';
import { isSameRequest } from '../contract/same-request.ts';
import { hasEnded } from '../contract/steps.ts';
import { launchMemo, launchSummary } from '../contract/summary.ts';
import { findLaunch, latestExecution, requireLaunch } from './find.ts';
import type { RunRef } from './history.ts';
import type { Session } from './session.ts';

export type Started = RunRef & { isNew: boolean };

/** Starts a launch, or returns the run that this id and request have already. An event delivered twice is no retry. */
export async function startLaunch(session: Session, given: LaunchRequest): Promise<Started> {
  const request = { id: generateId(given), ...given };
  const { id } = request;
  const options = { args: [request], staticSummary: launchSummary(request), memo: launchMemo(request) };
  const first = await startUnder(session, id, 'launch', { ...options, workflowIdReusePolicy: 'REJECT_DUPLICATE' });
  const run = first ?? (await findSame(session, request)) ?? (await startUnder(session, id, 'launch', options));
  // Two callers can find a freed id at once. The one that lost the race looks again.
  const found = run ?? (await findSame(session, request));
  if (!found) throw launchExists(id);
  return found;
}

export async function startResume(session: Session, id: string, changes: RequestChanges): Promise<Started> {
  // Temporal may have forgotten a launch that its host still has.
  const last = (await latestExecution(session, id)) && (await requireLaunch(session, id));
  if (last && !hasEnded(last.result)) throw launchRunning(id);
  const staticSummary = `Resume ${last ? launchSummary(last.result) : ''}`;
  const hostId = last?.result.hostId;
  const run = await startUnder(session, id, 'resume', { args: hostId ? [changes, hostId] : [changes], staticSummary });
  if (!run) throw launchRunning(id);
  return run;
}

/** Starts a workflow under a launch's id. Undefined where Temporal's policy for a used id refuses it. */
export async function startUnder(
  { client, taskQueue }: Session,
  id: string,
  type: string,
  options: Partial<WorkflowStartOptions>,
): Promise<Started | undefined> {
  try {
    const handle = await client.workflow.start(type, { args: [], ...options, taskQueue, workflowId: id });
    return { id, runId: handle.firstExecutionRunId, isNew: true };
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return undefined;
    throw error;
  }
}

/** Undefined where the id is free: it was removed, or all that was started under it was refused. */
async function findSame(session: Session, request: LaunchRequest & { id: string }): Promise<Started | undefined> {
  const original = await findLaunch(session, request.id, ['launch']);
  if (!original || isRefusal(original.result.failure?.code)) return undefined;
  if (!isSameRequest(parseRequest(original.argument), request)) throw launchExists(request.id);
  const { id, runId } = await requireLaunch(session, request.id);
  return { id, runId, isNew: false };
}

function generateId({ repo, pr }: LaunchRequest): string {
  const words = [
    ...(repoName(repo)
      .toLowerCase()
      .slice(0, 30)
      .match(/[a-z\d]+/g) ?? []),
    ...(pr ? [`pr${pr}`] : []),
  ];
  return [...words, randomBytes(4).toString('hex')].join('-');
}
