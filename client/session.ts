import { Client, Connection, isGrpcServiceError } from '@temporalio/client';
import { LaunchFailure } from '../contract/failure.ts';
import { findHome, type Environment, type Home } from '../system/home.ts';
import { ensureStack } from './embedded.ts';
import { encryptionCodec, encryptionKeys } from './encryption.ts';
import { findTarget, taskQueueOf, unreachable, usesEmbeddedStack } from './target.ts';

export interface ConnectOptions {
  /** Your own Temporal client, which `close` then leaves open. Default: by Temporal's variables, else the embedded stack. */
  client?: Client;
  /** The queue that Slipway's workers poll. Default: `SLIPWAY_TASK_QUEUE`, else `slipway`. */
  taskQueue?: string;
  /** The worker's gateway, for logs. Default: `SLIPWAY_GATEWAY_URL` and `_TOKEN`, else the worker of `SLIPWAY_HOME`. */
  gateway?: { url?: string; token?: string };
  /** The address of the Temporal UI, for each result's `ui`. Default: `SLIPWAY_UI_URL`, or the embedded one. */
  ui?: string;
  /** Where the defaults are read from. Default: `process.env`. */
  env?: Environment;
  /** Hears what a person who waits would want to know, such as that Temporal is away. Default: nobody does. */
  onNotice?: (notice: string) => void;
}

/** What the SDK's calls share. */
export interface Session {
  client: Client;
  taskQueue: string;
  home: Home;
  /** Whether Temporal's variables name the server. Then it is not the embedded one, as a rule. */
  hasAddress: boolean;
  gateway: { url?: string; token?: string };
  ui: string | undefined;
  notify: (notice: string) => void;
  /** Aborts when the session is closed, which ends every wait. */
  signal: AbortSignal;
  close(): Promise<void>;
}

/** Up to two minutes by default, which a restarted server would be waited for in vain. */
const RECONNECT = { 'grpc.initial_reconnect_backoff_ms': 100, 'grpc.max_reconnect_backoff_ms': 1000 };

export async function openSession(options: ConnectOptions): Promise<Session> {
  const { env = process.env, onNotice: notify = () => undefined } = options;
  const home = findHome(env);
  const { client, ui } = options.client
    ? { client: options.client, ui: env.SLIPWAY_UI_URL }
    : await dial(env, home, notify);
  const controller = new AbortController();
  return {
    client,
    home,
    notify,
    hasAddress: !usesEmbeddedStack(env),
    taskQueue: options.taskQueue ?? taskQueueOf(env),
    gateway: {
      url: env.SLIPWAY_GATEWAY_URL || undefined,
      token: env.SLIPWAY_GATEWAY_TOKEN || undefined,
      ...options.gateway,
    },
    ui: options.ui ?? ui,
    signal: controller.signal,
    async close() {
      controller.abort(new LaunchFailure('TEMPORAL_UNAVAILABLE', 'The Slipway client was closed.'));
      if (!options.client) await client.connection.close();
    },
  };
}

async function dial(env: Environment, home: Home, notify: Session['notify']) {
  if (usesEmbeddedStack(env)) await ensureStack(env, home, notify);
  const target = await findTarget(env, home);
  const dataConverter = { payloadCodecs: [encryptionCodec(encryptionKeys(env))] };
  const connection = Connection.lazy({ ...target.connection, connectTimeout: 3000, channelArgs: RECONNECT });
  try {
    await connection.ensureConnected();
  } catch (error) {
    await connection.close();
    throw unreachable(target, error);
  }
  return { client: new Client({ connection, namespace: target.namespace, dataConverter }), ui: target.ui };
}

/** gRPC's CANCELLED, UNKNOWN, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, ABORTED, INTERNAL and UNAVAILABLE. */
const PASSING = [1, 2, 4, 8, 10, 13, 14];

function grpcCause(error: unknown) {
  const cause = error instanceof Error ? error.cause : undefined;
  return [error, cause].find(isGrpcServiceError);
}

export function isOutage(error: unknown): boolean {
  return PASSING.includes(grpcCause(error)?.code ?? 0);
}

/** Runs one of the SDK's calls, so that trouble with Temporal is a `LaunchFailure` like any other. */
export async function guarded<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw explained(error);
  }
}

export function explained(error: unknown): unknown {
  const isNamespace = error instanceof Error && error.name === 'NamespaceNotFoundError';
  const reason = isNamespace ? error.message : grpcCause(error)?.details;
  if (reason === undefined) return error;
  return new LaunchFailure('TEMPORAL_UNAVAILABLE', `Temporal did not take the call: ${reason}`, {
    hint: 'Check that the server runs, and TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE and the credentials.',
  });
}
