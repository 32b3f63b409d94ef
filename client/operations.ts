import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { invalidRequest, LaunchFailure, launchNotFound, launchRunning } from '../contract/failure.ts';
import * as operations from '../contract/operations.ts';
import { parseId } from '../contract/parse-request.ts';
import type { Failure } from '../contract/result.ts';
import { hasEnded } from '../contract/steps.ts';
import { enclosingCheckout } from '../system/files.ts';
import { findLaunch } from './find.ts';
import { isOwnHost } from './gateway.ts';
import { eventPages, failureDetail, failureMessage, firstPayload, type RunRef } from './history.ts';
import type { Session } from './session.ts';
import { startUnder } from './start.ts';
import { requireTaken, requireWorker } from './workers.ts';

export async function applyLaunch(
  session: Session,
  id: string,
  given: operations.ApplyOptions,
): Promise<operations.Applied> {
  const here = { current: enclosingCheckout(), ...given, into: given.into ? resolve(given.into) : undefined };
  let options = operations.parseApplyOptions(here);
  const { host } = await findEnded(session, id);
  // The caller's folders mean nothing on another machine, or worse, something else.
  if (host.length > 0 && !(await isOwnHost(session, host[0]))) {
    const hint = `Name a checkout there, with --into. \`slipway diff ${id} | git apply\` takes the work here instead.`;
    if (!given.into) throw invalidRequest('into', 'is required, since the launch is on another host.', hint);
    options = operations.parseApplyOptions(given);
  }
  return operate(session, `${id}/apply/${randomUUID()}`, 'apply', [id, options, ...host]);
}

export async function pushLaunch(
  session: Session,
  id: string,
  given: operations.PushOptions,
): Promise<operations.Pushed> {
  const options = operations.parsePushOptions(given);
  const { host } = await findEnded(session, id);
  return operate(session, `${id}/push/${randomUUID()}`, 'push', [id, options, ...host]);
}

export async function removeLaunch(
  session: Session,
  id: string,
  given: operations.RemoveOptions,
): Promise<operations.Removed> {
  const options = operations.parseRemoveOptions(given);
  const { host, isKnown } = await findEnded(session, id);
  const removed = await operate<operations.Removed>(session, id, 'remove', [options, ...host]);
  if (!isKnown && !removed.removed) throw launchNotFound(id);
  return { ...removed, removed: true };
}

/** Temporal may have forgotten a launch that a host still has, so an unknown one is no error yet. */
async function findEnded(session: Session, id: string) {
  const result = (await findLaunch(session, parseId(id)))?.result;
  if (result && !hasEnded(result)) throw launchRunning(id);
  return { isKnown: result !== undefined, host: result?.hostId === undefined ? [] : [result.hostId] };
}

/** Runs a short workflow to its end, through any outage. */
async function operate<T>(session: Session, workflowId: string, type: string, args: unknown[]): Promise<T> {
  await requireWorker(session);
  const run = await startUnder(session, workflowId, type, { args });
  if (!run) throw launchRunning(workflowId);
  await requireTaken(session, run);
  return (await awaitClose(session, run)) as T;
}

export async function awaitClose(session: Session, run: RunRef, signal?: AbortSignal): Promise<unknown> {
  for await (const events of eventPages(session, run, 'closed', signal)) {
    const { workflowExecutionCompletedEventAttributes: completed, workflowExecutionFailedEventAttributes: failed } =
      events.at(-1) ?? {};
    if (completed) return firstPayload(session, completed.result);
    if (!failed) continue;
    const detail = (await failureDetail(session, failed.failure)) as { failure?: Failure } | undefined;
    throw LaunchFailure.from(
      detail?.failure ?? { code: 'INTERNAL_ERROR', message: await failureMessage(session, failed.failure) },
    );
  }
  throw new LaunchFailure('STOPPED', `The workflow ${run.id} was cancelled or terminated.`);
}
