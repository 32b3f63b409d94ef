// A host, its activities and its gateway in this process. This is the only file of the in-process site that imports them.
import { randomUUID } from 'node:crypto';
import { hostActivities, sharedActivities } from '../../../activities/index.ts';
import { parseConfig, type ConfigInput } from '../../../contract/config.ts';
import { formatWorkerIdentity } from '../../../contract/fleet.ts';
import { closeHost, openHost } from '../../../host/host.ts';
import { findHome, type Environment } from '../../../system/home.ts';
import { startGateway } from '../../../worker/gateway/server.ts';
import { connect } from '../../../client/index.ts';
import { createInProcessClient, type InProcessWorker } from './temporal.ts';

/** Unlike a worker, it does not close abandoned runs, nor repack or evict mirrors. */
export async function startHost(settings: ConfigInput, env: Environment) {
  const taskQueue = 'in-process';
  const config = parseConfig(settings, 'config');
  const log = () => undefined;
  const host = await openHost({ home: findHome(env), config, env, marker: randomUUID(), log, temporal: taskQueue });
  const token = randomUUID();
  const gateway = await startGateway(host, { main: token, owners: new Map() }, undefined);

  const fleet = { taskQueue, profiles: async () => [], earlierHostOf: async () => undefined };
  const worker: InProcessWorker = {
    identity: formatWorkerIdentity({ name: host.hostName, hostId: host.hostId, gateway: gateway.url, profiles: [] }),
    activities: { ...sharedActivities(host, fleet), ...hostActivities(host) },
  };
  const client = createInProcessClient(taskQueue, worker);
  const slipway = await connect({ client, env, taskQueue, gateway: { url: gateway.url, token } });
  return {
    slipway,
    async close() {
      await slipway.close();
      gateway.close();
      await closeHost(host);
    },
  };
}
