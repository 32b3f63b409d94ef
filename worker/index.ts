// slipway/worker: the worker, for a process of your own.
import { randomUUID } from 'node:crypto';
import { Client } from '@temporalio/client';
import { NativeConnection, Runtime } from '@temporalio/worker';
import { findTarget, taskQueueOf, unreachable } from '../client/target.ts';
import { parseConfig, type ConfigInput } from '../contract/config.ts';
import { catalogueOf } from '../host/agents/catalogue.ts';
import { checkCredentials } from '../host/credentials/check.ts';
import { closeHost, keptRandom, openHost } from '../host/host.ts';
import { findHome, type Environment, type Home } from '../system/home.ts';
import { identifySelf } from '../system/process-table.ts';
import { writeWorkerState } from '../system/services.ts';
import { loadConfig } from './config.ts';
import { startGateway } from './gateway/server.ts';
import { createPollers, type TemporalOptions } from './pollers.ts';
import { sweep } from './sweep.ts';
import { takeHome } from './take-home.ts';

export type { ConfigInput as WorkerConfig };

export interface WorkerOptions extends TemporalOptions {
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
}

export interface SlipwayWorker {
  host: string;
  taskQueue: string;
  /** The address of its gateway. */
  gateway: string;
  /** Settles once the worker has shut down, and rejects if it failed. */
  done: Promise<void>;
  /** Hands the steps in hand to the next worker, and leaves scripts and agents running. */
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
      shutdown() {
        stop();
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
  atEnd(await takeHome(home));

  const { connection, namespace, server } = await dial(options, env, home);
  if (!options.connection) atEnd(() => connection.close());
  const marker = randomUUID();
  const host = await openHost({ home, config, env, marker, temporal: `${server}/${namespace}` });
  atEnd(() => closeHost(host));
  const main = env.SLIPWAY_GATEWAY_TOKEN || (await keptRandom(home.gatewayToken, 32));
  for (const token of [main, ...owners.values()]) host.sources.remember(token);
  const gateway = await startGateway(host, { main, owners });
  atEnd(() => {
    gateway.close();
  });

  const { interceptors, dataConverter } = options;
  const pollers = await createPollers(host, { connection, namespace, taskQueue, interceptors, dataConverter });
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
  const swept = sweep(host, new Client({ connection, namespace }), Runtime.instance().logger, sweeping.signal);
  atEnd(() => {
    sweeping.abort();
    return swept;
  });
  const { running, stop: stopPolling } = pollers.run();
  const stop = () => {
    // First, so that a git which the same signal has ended is not recorded as a step's failure.
    void host.jobs.abandonAll();
    stopPolling();
  };
  return { host: host.name, taskQueue, gateway: gateway.url, running, stop };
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
