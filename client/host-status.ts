// Each host has a workflow whose heartbeats are its reports: see workflows/host.ts. Reading them needs no worker.
import { setTimeout as sleep } from 'node:timers/promises';
import { LaunchFailure } from '../contract/failure.ts';
import { hostQueue } from '../contract/fleet.ts';
import { hostReportSchema, hostWorkflowId, MISSED_REPORTS, type HostStatus } from '../contract/host-status.ts';
import { firstPayload } from './history.ts';
import { ageOf, listHosts, listPollers } from './hosts.ts';
import type { Session } from './session.ts';
import { IS_OPEN, isClosed, describeExecution } from './workflow-status.ts';

/** A worker that has only just started again is given this long to report. */
const RECHECK_MS = 2000;

/** The host's last report, and how old it is. `isForgotten`: the host's workflow has been closed. */
export async function readLastReport(session: Session, hostId: string) {
  const workflow = await describeExecution(session, hostWorkflowId(session.taskQueue, hostId));
  if (!workflow) return undefined;
  const [activity] = workflow.raw.pendingActivities ?? [];
  // A client without the encryption keys cannot read it.
  const { data: report } = hostReportSchema.safeParse(
    await firstPayload(session, activity?.heartbeatDetails).catch(() => null),
  );
  const ageMs = activity?.lastHeartbeatTime
    ? ageOf(activity.lastHeartbeatTime)
    : Date.now() - workflow.startTime.getTime();
  return { report, ageMs, isForgotten: isClosed(workflow) };
}

/** Undefined for a host that has never reported, and is not polling. */
export async function readHostStatus(session: Session, id: string): Promise<HostStatus | undefined> {
  const { client, taskQueue } = session;
  const { report, ageMs = Infinity, isForgotten } = (await readLastReport(session, id)) ?? {};
  const downMs = report && MISSED_REPORTS * report.intervalMs;
  // After an outage of Temporal, a worker polls again before it reports again.
  const [poller] =
    ageMs < (downMs ?? 0) ? [] : await listPollers(client, hostQueue(taskQueue, id), { activityPollers: true });
  const unseenMs = Math.min(ageMs, poller?.age ?? Infinity);
  const lastSeenAt = unseenMs < Infinity ? new Date(Date.now() - unseenMs).toISOString() : undefined;
  const known = { id, name: id, ...report, lastSeenAt };
  if (isForgotten) return { ...known, state: 'gone' };
  if (!report) return poller ? { ...known, state: 'up' } : ageMs < Infinity ? { ...known, state: 'down' } : undefined;
  return { ...known, state: unseenMs >= report.hostLostMs ? 'gone' : unseenMs >= (downMs ?? 0) ? 'down' : 'up' };
}

/** Every host of the task queue that has not been forgotten, by name. */
export async function listHostStatuses(session: Session): Promise<HostStatus[]> {
  const { client, taskQueue } = session;
  // Temporal's list of workflows lags, and a worker of the first release has no workflow.
  const polling = await listHosts(client, taskQueue);
  const ids = new Set(polling.map(({ hostId }) => hostId));
  const prefix = hostWorkflowId(taskQueue, '');
  for await (const { workflowId } of client.workflow.list({ query: `WorkflowType IN ('host') AND ${IS_OPEN}` }))
    if (workflowId.startsWith(prefix)) ids.add(workflowId.slice(prefix.length));
  const read = async (id: string): Promise<HostStatus[]> => {
    if ((await readLastReport(session, id))?.isForgotten) return [];
    const status = (await readHostStatus(session, id)) ?? { id, name: id, state: 'up' };
    return [{ ...status, name: polling.find(({ hostId }) => hostId === id)?.name ?? status.name }];
  };
  const hosts = (await Promise.all([...ids].map(read))).flat();
  return hosts.sort((one, other) => one.name.localeCompare(other.name) || one.id.localeCompare(other.id));
}

/** Fails with `NO_WORKER` if a launch's host is down. One that is gone passes, because another host can stand in. */
export async function requireNotDown(session: Session, hostId: string | undefined): Promise<void> {
  const deadline = Date.now() + RECHECK_MS;
  for (;;) {
    const status = hostId === undefined ? undefined : await readHostStatus(session, hostId);
    if (status?.state !== 'down') return;
    if (Date.now() > deadline) throw hostIsDown('NO_WORKER', status);
    await sleep(200, undefined, { signal: session.signal });
  }
}

export function hostIsDown(code: 'NO_WORKER' | 'GATEWAY_UNAVAILABLE', { id, name, state, lastSeenAt }: HostStatus) {
  const since = lastSeenAt === undefined ? '' : ` It was last seen at ${lastSeenAt}.`;
  return new LaunchFailure(code, `The host ${name} (${id}) is ${state}.${since}`, {
    hint: `Start its worker again. If the host is gone for good, run \`slipway hosts forget ${id}\`.`,
  });
}
