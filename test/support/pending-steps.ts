import type { Site } from './site.ts';
import { until } from './wait.ts';

const msOf = (duration) => Number(duration.seconds) * 1000 + Math.round(duration.nanos / 1e6);

/** The options of each `awaitAgent` activity of a launch, in milliseconds. */
export async function waitsOf({ client }: Site, id: string) {
  const { events } = await client.workflow.getHandle(id).fetchHistory();
  return (events ?? []).flatMap(({ activityTaskScheduledEventAttributes: it }) =>
    it?.activityType?.name === 'awaitAgent'
      ? [{ heartbeat: msOf(it.heartbeatTimeout), toStart: msOf(it.scheduleToStartTimeout) }]
      : [],
  );
}

/** Waits until a worker has taken this step of a launch. */
export async function untilStarted({ client }: Site, id: string, step: string): Promise<void> {
  await until(async () =>
    (await client.workflow.getHandle(id).describe()).raw.pendingActivities?.some(
      ({ activityType, lastStartedTime }) => activityType?.name === step && lastStartedTime,
    ),
  );
}
