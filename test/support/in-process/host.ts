// A host, its activities and its gateway in this process. This is the only file of the in-process site that imports them.
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { hostActivities, sharedActivities } from '../../../activities/index.ts';
import { encryptionKeys, readKeys } from '../../../client/encryption.ts';
import { readArgument, type RunRef } from '../../../client/history.ts';
import { connect } from '../../../client/index.ts';
import { openSession } from '../../../client/session.ts';
import { parseConfig, type ConfigInput } from '../../../contract/config.ts';
import { formatWorkerIdentity } from '../../../contract/fleet.ts';
import { closeHost, openHost } from '../../../host/host.ts';
import { findHome, type Environment } from '../../../system/home.ts';
import { startGateway } from '../../../worker/gateway/server.ts';
import { createInProcessClient } from './temporal.ts';

/** Unlike a worker, it does not close abandoned runs, nor repack or evict mirrors. */
export async function startHost(settings: ConfigInput, env: Environment) {
  const taskQueue = 'in-process';
  const config = parseConfig(settings, 'config');
  const logged: string[] = [];
  const log = (_: string, message: string) => void logged.push(message);
  const host = await openHost({
    ...{ home: findHome(env), config, env, marker: randomUUID(), log, temporal: taskQueue },
    encryptionKeys: readKeys(encryptionKeys(env)),
  });
  host.records.markAllLoaded();
  host.presence.markReported();
  const reports = setInterval(() => host.presence.markReported(), host.presence.intervalMs).unref();
  const token = randomUUID();
  const gateway = await startGateway(host, { main: token, owners: new Map() }, undefined);

  const fleet = {
    taskQueue,
    profiles: async () => [],
    knownProfiles: () => [],
    lastResultOf: async () => undefined,
    statusOf: async () => undefined,
    hostsThatAreUp: async () => [],
    openRunOf: async () => undefined,
    argumentOf: async (run: RunRef) => readArgument(await openSession({ client, env, taskQueue }), run),
  };
  const activities = { ...sharedActivities(host, fleet), ...hostActivities(host, fleet) };
  const { hostId } = host;
  const identity = formatWorkerIdentity({ name: hostname(), hostId, gateway: gateway.url, profiles: [] });
  const client = createInProcessClient(taskQueue, { identity, activities });
  const slipway = await connect({ client, env, taskQueue, gateway: { url: gateway.url, token } });
  return {
    slipway,
    logged,
    parts: host,
    async close() {
      await slipway.close();
      clearInterval(reports);
      gateway.close();
      await closeHost(host);
    },
  };
}
