import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { commandLine } from '../contract/command-line.ts';
import { invalidRequest, LaunchFailure, launchNotFound, launchRunning, toFailure } from '../contract/failure.ts';
import { operationId } from '../contract/id.ts';
import * as operations from '../contract/operations.ts';
import { parseId } from '../contract/parse-request.ts';
import type { Failure } from '../contract/result.ts';
import { releaseReserve } from '../system/disk-reserve.ts';
import { enclosingCheckout } from '../system/files.ts';
import { findLaunch, requireEnded } from './find.ts';
import { isLocalHost } from './gateway.ts';
import { eventPages, failureDetail, failureMessage, firstPayload, type RunRef } from './history.ts';
import { readHostStatus, requireNotDown } from './host-status.ts';
import { announceWaits, whilePolling } from './pending.ts';
import type { Session } from './session.ts';
import { startWorkflow } from './start.ts';
import { requirePickedUp, requireWorker } from './workers.ts';

export async function applyLaunch(
  session: Session,
  id: string,
  uncheckedOptions: operations.ApplyOptions,
): Promise<operations.Applied> {
  const localOptions = {
    current: enclosingCheckout(),
    ...uncheckedOptions,
    into: uncheckedOptions.into ? resolve(uncheckedOptions.into) : undefined,
  };
  let options = operations.parseApplyOptions(localOptions);
  const { hostArgs } = await findEndedLaunch(session, id);
  // Do not send local paths to another host, where they may not exist or may be a different checkout.
  if (hostArgs.length > 0 && !(await isLocalHost(session, hostArgs[0]))) {
    const hint = `Use --into to name a checkout on that host. To apply the work on this machine, run \`${commandLine('diff', id)} | git apply\`.`;
    if (!uncheckedOptions.into) throw invalidRequest('into', 'is required, since the launch is on another host.', hint);
    options = operations.parseApplyOptions(uncheckedOptions);
  }
  return runOperation(session, operationId(id, 'apply', randomUUID()), 'apply', [id, options, ...hostArgs]);
}

export async function pushLaunch(
  session: Session,
  id: string,
  uncheckedOptions: operations.PushOptions,
): Promise<operations.Pushed> {
  const options = operations.parsePushOptions(uncheckedOptions);
  const { hostArgs } = await findEndedLaunch(session, id);
  return runOperation(session, operationId(id, 'push', randomUUID()), 'push', [id, options, ...hostArgs]);
}

export async function publishLaunch(
  session: Session,
  id: string,
  uncheckedOptions: operations.PublishOptions,
): Promise<operations.PublishOutcome> {
  const options = operations.parsePublishOptions(uncheckedOptions);
  const { hostArgs } = await findEndedLaunch(session, id);
  return runOperation(session, operationId(id, 'publish', randomUUID()), 'publish', [id, options, ...hostArgs]);
}

export async function snapshotLaunch(session: Session, id: string): Promise<operations.SnapshotTaken> {
  const { hostArgs } = await findEndedLaunch(session, id);
  return runOperation(session, operationId(id, 'snapshot', randomUUID()), 'snapshot', [id, ...hostArgs]);
}

export async function removeLaunch(
  session: Session,
  id: string,
  uncheckedOptions: operations.RemoveOptions,
): Promise<operations.Removed> {
  const { force } = operations.parseRemoveOptions(uncheckedOptions);
  const { hostArgs, isKnown } = await findEndedLaunch(session, id).catch((error: unknown) => {
    const failure = toFailure(error);
    const hint = `\`${commandLine('rm', id, force ? '--stop --force' : '--stop')}\` stops it first. Or wait for it with \`${commandLine('wait', id)}\`.`;
    throw failure.code === 'LAUNCH_RUNNING' ? LaunchFailure.from({ ...failure, hint }) : error;
  });
  await releaseReserve(session.home, 'removal');
  const removed = await runOperation<operations.Removed>(session, id, 'remove', [{ force }, ...hostArgs]);
  if (!isKnown && !removed.removed) throw launchNotFound(id);
  const [hostId] = hostArgs;
  if (!removed.removed && hostId !== undefined && (await readHostStatus(session, hostId))?.state === 'gone')
    removed.warnings.push(`Its host is gone, so nothing was deleted. If that host comes back, it gives the launch up.`);
  return { ...removed, removed: true };
}

/**
 * Throws if the launch is still running. `hostArgs` holds its host id, if known, as the workflow's last argument. An
 * unknown launch is not an error yet, because a host may still have a launch whose history Temporal has deleted.
 */
async function findEndedLaunch(session: Session, id: string) {
  const view = await findLaunch(session, parseId(id));
  const result = view && (await requireEnded(session, view));
  await requireNotDown(session, result?.hostId);
  return { isKnown: result !== undefined, hostArgs: result?.hostId === undefined ? [] : [result.hostId] };
}

/** Starts an operation's workflow and waits for its result, even through an outage. */
export async function runOperation<T>(session: Session, workflowId: string, type: string, args: unknown[]): Promise<T> {
  await requireWorker(session);
  const run = await startWorkflow(session, workflowId, type, { args });
  if (!run) throw launchRunning(workflowId);
  await requirePickedUp(session, run);
  return (await whilePolling(session, run, announceWaits(session), (signal) => awaitClose(session, run, signal))) as T;
}

/** Waits for a workflow to close. Returns its result, or throws its failure as a `LaunchFailure`. */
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
  throw new LaunchFailure('STOPPED', `The operation was stopped: its workflow ${run.id} was cancelled or terminated.`);
}
