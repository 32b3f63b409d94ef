import type { Client } from '@temporalio/client';
import proto from '@temporalio/proto';
import { hostInfoOf, type HostInfo } from '../contract/fleet.ts';

/** Temporal lists a poller for five minutes, and a live one polls anew every minute. */
const STALE_POLLER_MS = 90_000;
const ENHANCED = proto.temporal.api.enums.v1.DescribeTaskQueueMode.DESCRIBE_TASK_QUEUE_MODE_ENHANCED;
const { TASK_QUEUE_TYPE_ACTIVITY } = proto.temporal.api.enums.v1.TaskQueueType;

interface Question {
  /** Those that take activities, and not workflow tasks. */
  ofActivities?: boolean;
  ofEveryPartition?: boolean;
}

/** The workers that have polled a task queue lately, the latest first. */
export async function listPollers(
  client: Client,
  taskQueue: string,
  { ofActivities, ofEveryPartition }: Question = {},
) {
  const question = {
    namespace: client.options.namespace,
    taskQueue: { name: taskQueue },
    taskQueueType: ofActivities ? TASK_QUEUE_TYPE_ACTIVITY : undefined,
  };
  // The plain answer has only those that reach the first of the queue's partitions. Not every server gives the other.
  const [{ pollers }, all] = await Promise.all([
    client.workflowService.describeTaskQueue(question),
    ofEveryPartition
      ? client.workflowService
          .describeTaskQueue({ ...question, apiMode: ENHANCED, reportPollers: true })
          .catch(() => undefined)
      : undefined,
  ]);
  const types = Object.values(all?.versionsInfo ?? {}).flatMap(({ typesInfo }) => Object.values(typesInfo ?? {}));
  return [...pollers, ...types.flatMap((type) => type.pollers ?? [])]
    .map(({ identity, lastAccessTime }) => ({ identity: identity ?? '', age: ageOf(lastAccessTime) }))
    .filter(({ age }) => age < STALE_POLLER_MS)
    .sort((a, b) => a.age - b.age);
}

/** The hosts of a task queue, each as its latest worker describes it. One that was killed stays for a minute or two. */
export async function listHosts(client: Client, taskQueue: string): Promise<HostInfo[]> {
  const pollers = await listPollers(client, taskQueue, { ofEveryPartition: true });
  const cards = pollers.flatMap(({ identity }) => hostInfoOf(identity) ?? []);
  return cards.filter((card, index) => cards.findIndex(({ hostId }) => hostId === card.hostId) === index);
}

export function ageOf(time: { seconds?: unknown; nanos?: number | null } | null | undefined): number {
  return time ? Date.now() - Number(time.seconds) * 1000 - (time.nanos ?? 0) / 1e6 : 0;
}
