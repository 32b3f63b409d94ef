// slipway/worker: the worker, for a process of your own.
import { randomUUID } from 'node:crypto';
import { Client } from '@temporalio/client';
import type { PayloadCodec } from '@temporalio/common';
import { NativeConnection, Runtime, type ActivityInterceptorsFactory } from '@temporalio/worker';
import { encryptionKeys, readKeys } from '../client/encryption.ts';
import { openSession } from '../client/session.ts';
import { findTarget, taskQueueOf, temporalUnreachable } from '../client/target.ts';
import { parseConfig, type ConfigInput } from '../contract/config.ts';
import { milliseconds } from '../contract/duration.ts';
import { catalogueOf } from '../host/agents/catalogue.ts';
import { startCacheUpkeep } from '../host/cache/upkeep.ts';
import { checkCredentials } from '../host/credentials/check.ts';
import { closeHost, openHost } from '../host/host.ts';
import { readOrCreateRandom } from '../host/records/random-value.ts';
import type { Log } from '../host/runtime/log.ts';
import { findHome, type Environment, type Home } from '../system/home.ts';
import { identifySelf } from '../system/process-table.ts';
import { loadConfig } from './config.ts';
import { convertingOptions } from './converter.ts';
import { drain } from './drain.ts';
import { watchFleet } from './fleet.ts';
import { codecEndpointOf } from './gateway/codec.ts';
import { startGateway } from './gateway/server.ts';
import { startHomeUpkeep } from './home-upkeep.ts';
import { lockHome } from './lock-home.ts';
import { startMonitor } from './monitor.ts';
import { createPollers } from './pollers.ts';
import { keepReporting } from './presence.ts';
import { sweep } from './sweep.ts';

export type {
  /** The worker's configuration, with the same fields as `config.yaml`. */
  ConfigInput as WorkerConfig,
};

/** The options of `startWorker`. */
export interface WorkerOptions {
  /**
   * Your own connection to Temporal. The worker leaves it open when it shuts down.
   * @default A new connection to the server that Temporal's variables select, or else to the embedded server
   */
  connection?: NativeConnection;
  /**
   * The Temporal namespace to serve.
   * @default `TEMPORAL_NAMESPACE`, or else `default`. On the embedded server, always `default`
   */
  namespace?: string;
  /**
   * The task queue to take launches from. Clients must use the same queue.
   * @default `SLIPWAY_TASK_QUEUE`, or else `slipway`
   */
  taskQueue?: string;
  /**
   * The worker's configuration. If it is given, `config.yaml` is not read.
   * @default The contents of `config.yaml` in `SLIPWAY_HOME`, if that file exists
   */
  config?: ConfigInput;
  /**
   * The environment that the worker reads its variables from, and that scripts' and agents' environments are based on.
   * @default process.env
   */
  env?: Environment;
  /**
   * Temporal activity interceptors, for example for tracing.
   * @default No interceptors
   */
  interceptors?: { activity?: ActivityInterceptorsFactory[] };
  /**
   * Your own payload codecs. Clients must use the same codecs.
   * @default No codecs of your own
   */
  dataConverter?: { payloadCodecs?: PayloadCodec[] };
}

/** A running worker. */
export interface SlipwayWorker {
  /** The host name of the worker's machine. */
  host: string;
  /** The task queue that the worker takes launches from. */
  taskQueue: string;
  /** The URL of the worker's gateway, which serves logs, diffs and terminals. */
  gateway: string;
  /** Resolves once the worker has shut down. Rejects if the worker failed. */
  done: Promise<void>;
  /** How long `shutdown` waits for launches at most, in milliseconds. `timing.drain` sets it. */
  drainMs: number;
  /**
   * Stops taking launches, waits up to `drainMs` for the steps in progress, and leaves the rest to the next worker.
   * Scripts and agents keep running.
   */
  shutdown(): Promise<void>;
}

/** Starts a worker, and resolves once it takes launches. */
export async function startWorker(options: WorkerOptions = {}): Promise<SlipwayWorker> {
  const cleanups: (() => unknown)[] = [];
  const runCleanups = async () => {
    for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  };
  try {
    const { running, stop, ...info } = await startServices(options, (cleanup) => cleanups.push(cleanup));
    const done = running.finally(runCleanups);
    return {
      ...info,
      done,
      async shutdown() {
        await stop();
        return done;
      },
    };
  } catch (error) {
    await runCleanups();
    throw error;
  }
}

/** Starts the worker's parts in order. Each part registers its clean-up with `addCleanup`, to run in reverse order. */
async function startServices(options: WorkerOptions, addCleanup: (cleanup: () => unknown) => void) {
  const { env = process.env, taskQueue = taskQueueOf(env) } = options;
  const home = findHome(env);
  const config = options.config ? parseConfig(options.config, 'config') : await loadConfig(home);
  const source = options.config ? 'config' : home.config;
  catalogueOf(config, source);
  const owners = await checkCredentials(config, env, source);
  const codec = codecEndpointOf(env);
  addCleanup(await lockHome(home));

  const { connection, namespace, server } = await connectToTemporal(options, env, home);
  if (!options.connection) addCleanup(() => connection.close());
  const marker = randomUUID();
  const { logger } = Runtime.instance();
  const log: Log = (level, message, fields) => {
    logger[level](message, fields);
  };
  const main = env.SLIPWAY_GATEWAY_TOKEN || (await readOrCreateRandom(home.gatewayToken, 32));
  const secrets = [main, ...owners.values(), ...encryptionKeys(env), ...(codec ? [codec.token] : [])];
  const host = await openHost({
    ...{ home, config, env, marker, log, secrets, temporal: `${server}/${namespace}` },
    encryptionKeys: readKeys(encryptionKeys(env)),
  });
  addCleanup(() => closeHost(host));
  addCleanup(startCacheUpkeep(host));
  const gateway = await startGateway(host, { main, owners }, codec);
  addCleanup(() => {
    gateway.close();
  });

  const converterOptions = await convertingOptions(env, options.dataConverter?.payloadCodecs);
  const client = new Client({ connection, namespace, dataConverter: converterOptions.dataConverter });
  if (config.monitor) addCleanup(await startMonitor(host, client, config.monitor));
  const session = await openSession({ client, env, taskQueue });
  const fleet = await watchFleet(host, session);
  addCleanup(() => {
    fleet.close();
  });
  const pollers = await createPollers(host, {
    ...{ connection, namespace, fleet, gateway: gateway.url, interceptors: options.interceptors },
    ...converterOptions,
  });
  const stopHomeUpkeep = await startHomeUpkeep(home, {
    process: identifySelf(),
    marker,
    isEmbedded: server === 'embedded',
    taskQueue,
    gateway: gateway.url,
    path: env.PATH ?? '',
    variables: Object.keys(env),
  });
  addCleanup(stopHomeUpkeep);

  const background = new AbortController();
  const { signal } = background;
  const backgroundDone = Promise.all([
    sweep(host, client, signal),
    keepReporting(host, session, signal),
    host.storage?.catchUp(signal),
  ]);
  addCleanup(() => {
    background.abort();
    return backgroundDone;
  });
  const { running, stop: stopPolling } = pollers.run();
  const stop = async () => {
    await drain(host);
    void host.jobs.shutDown();
    stopPolling();
  };
  return {
    host: host.hostName,
    taskQueue,
    gateway: gateway.url,
    drainMs: milliseconds(config.timing.drain),
    running,
    stop,
  };
}

async function connectToTemporal({ connection, namespace }: WorkerOptions, env: Environment, home: Home) {
  if (connection) return { connection, namespace: namespace ?? (env.TEMPORAL_NAMESPACE || 'default'), server: 'own' };
  const target = await findTarget(env, home);
  try {
    return {
      connection: await NativeConnection.connect(target.connection),
      namespace: namespace ?? target.namespace,
      server: target.isEmbedded ? 'embedded' : target.connection.address,
    };
  } catch (error) {
    throw temporalUnreachable(target, error);
  }
}
