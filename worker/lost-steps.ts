// Temporal notices a dead worker only when a heartbeat times out, which takes minutes for a step that waits for an agent.
// But one worker at a time serves a host, so that worker can tell by itself which of the host's steps nobody is running.
import { hostname } from 'node:os';
import { ApplicationFailure, type Client, type WorkflowExecutionDescription } from '@temporalio/client';
import proto from '@temporalio/proto';
import { milliseconds } from '../contract/duration.ts';
import { STEP_LOST, STEP_NAMES, WAITING_ACTIVITIES, WORKER_SHUTDOWN } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';

export type LostStepDependencies = Pick<Host, 'config' | 'liveActivities' | 'marker'>;

/** By activity id: when the worker first found that it is not running an activity that Temporal had handed to it. */
export type MissingSince = Map<string, number>;

const STARTED = proto.temporal.api.enums.v1.PendingActivityState.PENDING_ACTIVITY_STATE_STARTED;
/** Any host may run `pickHost`. */
const HOST_ACTIVITIES = [...STEP_NAMES.filter((name) => name !== 'pickHost'), ...WAITING_ACTIVITIES];

/** The identity under which a worker takes its host's steps. In a container, each worker has the same pid and name. */
export function stepWorkerIdentity({ marker }: Pick<Host, 'marker'>): string {
  return `${process.pid}@${hostname()} ${marker.slice(0, 8)}`;
}

/** Fails the steps of a run that have started and that no worker is running, so that the workflow schedules them again. */
export async function failLostSteps(
  host: LostStepDependencies,
  client: Client,
  { workflowId, runId, raw }: WorkflowExecutionDescription,
  missingSince: MissingSince,
): Promise<void> {
  const live = host.liveActivities.of(runId).map(({ id }) => id);
  for (const id of live) missingSince.delete(id);
  for (const { activityId: id, activityType, state, lastWorkerIdentity } of raw.pendingActivities ?? []) {
    if (!id || state !== STARTED || live.includes(id) || !HOST_ACTIVITIES.includes(activityType?.name ?? '')) continue;
    const since = missingSince.get(id) ?? Date.now();
    missingSince.set(id, since);
    // This worker's own task, or its result, may still be on its way. It can also be lost there, if the server crashes.
    const isThisWorkersTask = !lastWorkerIdentity || lastWorkerIdentity === stepWorkerIdentity(host);
    if (isThisWorkersTask && Date.now() - since < milliseconds(host.config.timing.heartbeat)) continue;
    const message = 'No worker is running this step any more, so it will be scheduled again.';
    const failure = ApplicationFailure.create({ type: WORKER_SHUTDOWN, message, details: [STEP_LOST] });
    failure.stack = '';
    await client.activity.fail({ workflowId, runId, activityId: id }, failure);
  }
}
