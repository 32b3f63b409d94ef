import type { Client } from '@temporalio/client';
import proto from '@temporalio/proto';
import { parseWorkerIdentity, type HostInfo } from '../contract/fleet.ts';

/**
 * A poller that has not polled for this long counts as stopped. A live poller polls every minute, but Temporal lists a
 * stopped one for five minutes.
 */
const STALE_POLLER_MS = 90_000;
const ENHANCED = proto.temporal.api.enums.v1.DescribeTaskQueueMode.DESCRIBE_TASK_QUEUE_MODE_ENHANCED;
const { TASK_QUEUE_TYPE_ACTIVITY } = proto.temporal.api.enums.v1.TaskQueueType;

interface PollerQuery {
  /** List the pollers of activity tasks instead of workflow tasks. */
  activityPollers?: boolean;
  /** Include the pollers of every partition of the task queue, not only the first. */
  allPartitions?: boolean;
}

/** The workers that have recently polled a task queue, most recent first. */
export async function listPollers(
  client: Client,
  taskQueue: string,
  { activityPollers, allPartitions }: PollerQuery = {},
) {
  const request = {
    namespace: client.options.namespace,
    taskQueue: { name: taskQueue },
    taskQueueType: activityPollers ? TASK_QUEUE_TYPE_ACTIVITY : undefined,
  };
  // The default mode lists only the first partition's pollers. Enhanced mode lists all, but not every server supports
  // it.
  const [{ pollers }, enhanced] = await Promise.all([
    client.workflowService.describeTaskQueue(request),
    allPartitions
      ? client.workflowService
          .describeTaskQueue({ ...request, apiMode: ENHANCED, reportPollers: true })
          .catch(() => undefined)
      : undefined,
  ]);
  const types = Object.values(enhanced?.versionsInfo ?? {}).flatMap(({ typesInfo }) => Object.values(typesInfo ?? {}));
  return [...pollers, ...types.flatMap((type) => type.pollers ?? [])]
    .map(({ identity, lastAccessTime }) => ({ identity: identity ?? '', age: ageOf(lastAccessTime) }))
    .filter(({ age }) => age < STALE_POLLER_MS)
    .sort((a, b) => a.age - b.age);
}

/**
 * The hosts that poll a task queue, from their workers' identities. The most recent identity wins. A host that was
 * killed stays listed for a minute or two.
 */
export async function listHosts(client: Client, taskQueue: string): Promise<HostInfo[]> {
  const pollers = await listPollers(client, taskQueue, { allPartitions: true });
  const hosts = pollers.flatMap(({ identity }) => parseWorkerIdentity(identity) ?? []);
  return hosts.filter((host, index) => hosts.findIndex(({ hostId }) => hostId === host.hostId) === index);
}

/** The milliseconds since a protobuf timestamp, or 0 if there is none. */
export function ageOf(time: { seconds?: unknown; nanos?: number | null } | null | undefined): number {
  return time ? Date.now() - Number(time.seconds) * 1000 - (time.nanos ?? 0) / 1e6 : 0;
}
