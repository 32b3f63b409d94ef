import { expect, test } from '@jest/globals';
import { MockActivityEnvironment } from '@temporalio/testing';
import { withHeartbeat, type HeartbeatDependencies } from '../../activities/activity.ts';
import { until } from '../support/wait.ts';

const nothing = () => undefined;
const host = {
  config: { timing: { heartbeat: '40ms' } },
  liveActivities: { add: () => nothing },
  waits: { subjectOf: nothing, progressOf: nothing, watch: () => nothing },
} as unknown as HeartbeatDependencies;

test('an activity sends heartbeats only if it has a timeout for them', async () => {
  const counts = [0, 0];
  await Promise.all(
    [40, undefined].map((heartbeatTimeoutMs, index) => {
      const environment = new MockActivityEnvironment({ heartbeatTimeoutMs }).on('heartbeat', () => counts[index]++);
      return environment.run(() => withHeartbeat(host, 'TEMPORAL_UNAVAILABLE', () => until(() => counts[0] >= 5)));
    }),
  );
  expect(counts[1]).toBe(0);
});
