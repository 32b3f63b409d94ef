// The worker reports to the fleet through its host's workflow: see workflows/host.ts.
import { setTimeout as sleep } from 'node:timers/promises';
import { ActivityNotFoundError } from '@temporalio/client';
import { wasRemovedSince } from '../client/find.ts';
import { readLastReport } from '../client/host-status.ts';
import type { Session } from '../client/session.ts';
import { startWorkflow } from '../client/start.ts';
import { milliseconds } from '../contract/duration.ts';
import { messageOf } from '../contract/failure.ts';
import { PRESENCE_ACTIVITY } from '../contract/fleet.ts';
import { hostWorkflowId, type HostReport } from '../contract/host-status.ts';
import { markdownCode } from '../contract/text.ts';
import type { Host } from '../host/host.ts';
import { giveUpUnlessOwner } from '../host/ownership/give-up.ts';
import { availableExecutors } from '../host/workspaces/machine.ts';
import { freeBytes } from '../system/disk-reserve.ts';
import { packageVersion } from '../system/package.ts';
import { unlessAborted } from '../system/promises.ts';

const MAX_LISTED_IDS = 10;
const FIRST_RETRY_MS = 100;

/** Sends one report. Rejects with `ActivityNotFoundError` until the host's workflow has started its activity. */
export async function sendReport(host: Host, { client, taskQueue }: Session): Promise<HostReport> {
  const { presence } = host;
  const report = await describeHost(host);
  await presence.noteIfAbsent();
  const workflowId = hostWorkflowId(taskQueue, host.hostId);
  await client.activity.heartbeat({ workflowId, activityId: PRESENCE_ACTIVITY }, report);
  // The call itself may have waited through an outage.
  await presence.noteIfAbsent();
  presence.markReported();
  return report;
}

/** Reports every `timing.heartbeat`, and checks the host's launches after each absence, until the signal aborts. */
export async function keepReporting(host: Host, session: Session, signal: AbortSignal): Promise<void> {
  const { presence, hostId, hostName, jobs, log } = host;
  const { intervalMs } = presence;
  const logRetry = (error: unknown) => {
    log('debug', `The host will try again to report, or to check its launches: ${messageOf(error)}`);
  };
  const last = await unlessAborted(readLastReport(session, hostId), signal).catch(logRetry);
  if (last?.report && !last.isForgotten) presence.markSeenAt(Date.now() - last.ageMs);

  const report = () =>
    sendReport(host, session).catch(async (error: unknown) => {
      if (!(error instanceof ActivityNotFoundError)) throw error;
      // The host is new, or was forgotten.
      presence.markForgotten();
      const options = { args: [hostId], staticSummary: `The host ${markdownCode(hostName, 100)}` };
      await startWorkflow(session, hostWorkflowId(session.taskQueue, hostId), 'host', options);
    });
  for (let retryMs = FIRST_RETRY_MS; !signal.aborted;) {
    const isSent = await unlessAborted(report(), signal).catch(logRetry);
    // The check follows a report, because from then on no further launch is taken from the host.
    const check = (jobSignal: AbortSignal) => presence.checkAfterAbsence(() => checkLaunches(host, session, jobSignal));
    if (isSent) jobs.join('check launches', check).catch(logRetry);
    await sleep(isSent ? intervalMs : Math.min(retryMs, intervalMs), undefined, { signal }).catch(() => undefined);
    retryMs = isSent ? FIRST_RETRY_MS : 2 * retryMs;
  }
}

async function checkLaunches(host: Host, session: Session, signal: AbortSignal): Promise<void> {
  const { records } = host;
  await unlessAborted(records.allLoaded, signal);
  const errors = [];
  // The open ones come first, because their agents may still be running.
  for (const id of new Set([...records.openRuns.keys(), ...(await records.ids())])) {
    const wasRemoved = (runId: string) => unlessAborted(wasRemovedSince(session, id, runId), signal);
    errors.push(await giveUpUnlessOwner(host, id, { signal, wasRemoved }).catch((error: unknown) => error));
    signal.throwIfAborted();
  }
  const failures = errors.filter((error) => error !== undefined);
  if (failures.length > 0) throw new Error(messageOf(failures[0]));
}

export async function describeHost(host: Host): Promise<HostReport> {
  const { config, storage } = host;
  const pending = storage?.pending() ?? [];
  return {
    name: host.hostName,
    version: packageVersion(),
    executors: availableExecutors(host),
    launches: host.records.openRuns.size,
    maxLaunches: config.maxLaunches,
    freeBytes: await freeBytes(host.home),
    isDraining: host.capacity.isRetiring(),
    storage: storage && {
      name: storage.name,
      pending: pending.length,
      pendingIds: pending.slice(0, MAX_LISTED_IDS).map(({ id }) => id),
      problem:
        pending.find(({ error }) => error !== undefined)?.error ?? (pending.length > 0 ? storage.outage() : undefined),
    },
    intervalMs: host.presence.intervalMs,
    hostLostMs: milliseconds(config.timing.hostLost),
  };
}
