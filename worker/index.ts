// slipway/worker: the worker, for a process of your own.
import { randomUUID } from 'node:crypto';
import { Client } from '@temporalio/client';
import type { PayloadCodec } from '@temporalio/common';
import { NativeConnection, Runtime, type ActivityInterceptorsFactory } from '@temporalio/worker';
import { encryptionKeys } from '../client/encryption.ts';
import { openSession } from '../client/session.ts';
import { findTarget, taskQueueOf, unreachable } from '../client/target.ts';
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
import { writeWorkerState } from '../system/services.ts';
import { loadConfig } from './config.ts';
import { convertingOptions } from './converter.ts';
import { drain } from './drain.ts';
import { watchFleet } from './fleet.ts';
import { codecEndpointOf } from './gateway/codec.ts';
import { startGateway } from './gateway/server.ts';
import { startMonitor } from './monitor.ts';
import { createPollers } from './pollers.ts';
import { sweep } from './sweep.ts';
import { takeHome } from './take-home.ts';

export type { ConfigInput as WorkerConfig };

export interface WorkerOptions {
  /** Your own connection, which is then left open. Default: by Temporal's variables, else to the embedded server. */
  connection?: NativeConnection;
  /** Default: `TEMPORAL_NAMESPACE`, else `default`. */
  namespace?: string;
  /** Default: `SLIPWAY_TASK_QUEUE`, else `slipway`. */
  taskQueue?: string;
  /** Default: `config.yaml` in `SLIPWAY_HOME`. */
  config?: ConfigInput;
  /** Where the defaults are read from, and what scripts and agents start from. Default: `process.env`. */
  env?: Environment;
  /** Activity interceptors, for tracing and the like. Default: none. */
  interceptors?: { activity?: ActivityInterceptorsFactory[] };
  /** Payload codecs of your own, which clients then need too. Default: none. */
  dataConverter?: { payloadCodecs?: PayloadCodec[] };
}

export interface SlipwayWorker {
  host: string;
  taskQueue: string;
  /** The address of its gateway. */
  gateway: string;
  /** Settles once the worker has shut down, and rejects if it failed. */
  done: Promise<void>;
  /** The longest that `shutdown` lets launches go on for: `timing.drain`. */
  drainMs: number;
  /** Drains, hands what is left to the next worker, and leaves scripts and agents running. */
  shutdown(): Promise<void>;
}

/** Starts a worker, and resolves once it takes launches. */
export async function startWorker(options: WorkerOptions = {}): Promise<SlipwayWorker> {
  const undo: (() => unknown)[] = [];
  const undoAll = async () => {
    for (const step of undo.splice(0).reverse()) await step();
  };
  try {
    const { running, stop, ...facts } = await assemble(options, (step) => undo.push(step));
    const done = running.finally(undoAll);
    return {
      ...facts,
      done,
      async shutdown() {
        await stop();
        return done;
      },
    };
  } catch (error) {
    await undoAll();
    throw error;
  }
}

async function assemble(options: WorkerOptions, atEnd: (step: () => unknown) => void) {
  const { env = process.env, taskQueue = taskQueueOf(env) } = options;
  const home = findHome(env);
  const config = options.config ? parseConfig(options.config, 'config') : await loadConfig(home);
  const source = options.config ? 'config' : home.config;
  catalogueOf(config, source);
  const owners = await checkCredentials(config, env, source);
  const codec = codecEndpointOf(env);
  atEnd(await takeHome(home));

  const { connection, namespace, server } = await dial(options, env, home);
  if (!options.connection) atEnd(() => connection.close());
  const marker = randomUUID();
  const { logger } = Runtime.instance();
  const log: Log = (level, message, facts) => {
    logger[level](message, facts);
  };
  const host = await openHost({ home, config, env, marker, log, temporal: `${server}/${namespace}` });
  atEnd(() => closeHost(host));
  atEnd(startCacheUpkeep(host));
  const main = env.SLIPWAY_GATEWAY_TOKEN || (await readOrCreateRandom(home.gatewayToken, 32));
  for (const token of [main, ...owners.values(), ...encryptionKeys(env)]) host.tokens.remember(token);
  const gateway = await startGateway(host, { main, owners }, codec);
  atEnd(() => {
    gateway.close();
  });

  const converting = await convertingOptions(env, options.dataConverter?.payloadCodecs);
  const client = new Client({ connection, namespace, dataConverter: converting.dataConverter });
  if (config.monitor) atEnd(await startMonitor(host, client, config.monitor));
  const fleet = await watchFleet(host, await openSession({ client, env, taskQueue }));
  atEnd(() => {
    fleet.close();
  });
  const pollers = await createPollers(host, {
    ...{ connection, namespace, fleet, gateway: gateway.url, interceptors: options.interceptors },
    ...converting,
  });
  await writeWorkerState(home, {
    process: identifySelf(),
    marker,
    isEmbedded: server === 'embedded',
    taskQueue,
    gateway: gateway.url,
    path: env.PATH ?? '',
    variables: Object.keys(env),
  });

  const sweeping = new AbortController();
  const swept = sweep(host, client, sweeping.signal);
  atEnd(() => {
    sweeping.abort();
    return swept;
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

async function dial({ connection, namespace }: WorkerOptions, env: Environment, home: Home) {
  if (connection) return { connection, namespace: namespace ?? (env.TEMPORAL_NAMESPACE || 'default'), server: 'own' };
  const target = await findTarget(env, home);
  try {
    return {
      connection: await NativeConnection.connect(target.connection),
      namespace: namespace ?? target.namespace,
      server: target.isEmbedded ? 'embedded' : target.connection.address,
    };
  } catch (error) {
    throw unreachable(target, error);
  }
}
