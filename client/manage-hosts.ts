import { randomUUID } from 'node:crypto';
import { invalidRequest, LaunchFailure } from '../contract/failure.ts';
import { HOST_FORGOTTEN } from '../contract/fleet.ts';
import { hostWorkflowId, type Forgotten, type HostReport, type HostStatus } from '../contract/host-status.ts';
import { quoted } from '../contract/text.ts';
import { RUN_TYPES } from './find.ts';
import { hostIsDown, listHostStatuses, readHostStatus } from './host-status.ts';
import { listLaunches } from './list.ts';
import { awaitClose } from './operations.ts';
import { whilePolling } from './pending.ts';
import { readRun } from './progress.ts';
import type { Session } from './session.ts';
import { startWorkflow } from './start.ts';
import { ignoreEnded, IS_OPEN } from './workflow-status.ts';

/** The workflows other than launches that wait for one host. */
const OPERATION_TYPES = [
  'apply',
  'push',
  'publish',
  'snapshot',
  'remove',
  'locate',
  'interrupt',
  'gc',
  'warm',
  'du',
  'usage',
];
/** A host whose task has been waiting this long, with no poll meanwhile, has no worker. */
const NO_ANSWER_MS = 3000;
const MAX_LAUNCHES_SEARCHED = 1000;
const HOST_ID = /^[\da-f]{8,64}$/;

export async function drainHost(session: Session, name: string, isDraining: boolean): Promise<HostStatus> {
  const status = await findHost(session, name);
  const report = status.state === 'up' ? await runDrainWorkflow(session, status.id, isDraining) : undefined;
  if (!report) throw hostIsDown('NO_WORKER', { ...status, state: status.state === 'up' ? 'down' : status.state });
  return { ...status, ...report, lastSeenAt: new Date().toISOString() };
}

/** Declares a host gone, and ends the workflows that wait for it. Repeating it does no harm. */
export async function forgetHost(session: Session, name: string): Promise<Forgotten> {
  const { client, taskQueue } = session;
  const { id, state } = await findHost(session, name, { acceptsAnyId: true });
  if (state === 'up' && (await runDrainWorkflow(session, id, null))) {
    const hint = `Stop its worker first. \`slipway hosts drain ${id}\` lets its launches finish.`;
    throw invalidRequest('host', `${id} is up, so it cannot be forgotten.`, hint);
  }
  // A closed workflow marks the host as forgotten, so a host that has none gets one first.
  const workflowId = hostWorkflowId(taskQueue, id);
  await startWorkflow(session, workflowId, 'host', { args: [id] });
  await ignoreEnded(client.workflow.getHandle(workflowId).terminate('The host was forgotten.'));

  const launches = [];
  const query = `WorkflowType IN ('${[...RUN_TYPES, ...OPERATION_TYPES].join("', '")}') AND ${IS_OPEN}`;
  for await (const { workflowId: launchId, runId, type, taskQueue: queue } of client.workflow.list({ query })) {
    const isLaunch = RUN_TYPES.includes(type);
    // An operation's history does not name its host, so each is told, and knows whether it is meant.
    if (queue !== taskQueue || (isLaunch && (await readRun(session, { id: launchId, runId })).result.hostId !== id))
      continue;
    const isSent = await ignoreEnded(client.workflow.getHandle(launchId, runId).signal(HOST_FORGOTTEN, id));
    if (isLaunch && isSent) launches.push(launchId);
  }
  return { id, launches: launches.sort() };
}

/** Finds a host by its id, or by a name that only one has. A host of the first release is not listed once it is down. */
async function findHost(session: Session, name: string, { acceptsAnyId = false } = {}): Promise<HostStatus> {
  const hosts = await listHostStatuses(session);
  const named = hosts.filter((host) => host.name === name);
  const found = hosts.find(({ id }) => id === name) ?? (named.length === 1 ? named[0] : undefined);
  if (found) return found;
  if (named.length > 1)
    throw invalidRequest(
      'host',
      `${quoted(name)} is the name of several hosts.`,
      `Give one of their ids: ${named.map(({ id }) => id).join(', ')}.`,
    );
  if (
    acceptsAnyId &&
    HOST_ID.test(name) &&
    ((await readHostStatus(session, name)) ?? (await hasLaunchOn(session, name)))
  )
    return { id: name, name, state: 'gone' };
  throw new LaunchFailure('HOST_NOT_FOUND', `There is no host named ${quoted(name)}.`, {
    hint: '`slipway hosts` lists them.',
  });
}

async function hasLaunchOn(session: Session, hostId: string): Promise<boolean> {
  return (await listLaunches(session, { limit: MAX_LAUNCHES_SEARCHED })).some((launch) => launch.hostId === hostId);
}

/** Runs the `drain` workflow on a host. Undefined if no worker of that host takes it. */
async function runDrainWorkflow(
  session: Session,
  hostId: string,
  isDraining: boolean | null,
): Promise<HostReport | undefined> {
  const run = await startWorkflow(session, `drain/${randomUUID()}`, 'drain', { args: [isDraining, hostId] });
  if (!run) return undefined;
  const hasNoWorker = ({ unattendedMs }: { unattendedMs: number }) => unattendedMs >= NO_ANSWER_MS;
  const report = await whilePolling(session, run, hasNoWorker, (signal) => awaitClose(session, run, signal));
  if (!report) await ignoreEnded(session.client.workflow.getHandle(run.id).terminate('The host did not answer.'));
  return report as HostReport | undefined;
}
