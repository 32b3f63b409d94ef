import { Client, Connection, isGrpcServiceError } from '@temporalio/client';
import { LaunchFailure } from '../contract/failure.ts';
import { isLoopback } from '../contract/forge.ts';
import { findHome, type Environment, type Home } from '../system/home.ts';
import { ensureStack } from './embedded.ts';
import { encryptionCodec, encryptionKeys } from './encryption.ts';
import { findTarget, taskQueueOf, temporalUnreachable, usesEmbeddedStack } from './target.ts';

/** Options for `connect`. */
export interface ConnectOptions {
  /**
   * Your own Temporal client. `close` leaves it open.
   *
   * @default A new client for `TEMPORAL_ADDRESS` or `TEMPORAL_PROFILE`, or for the embedded stack if neither is set
   */
  client?: Client;
  /**
   * The task queue that Slipway's workers poll.
   *
   * @default `SLIPWAY_TASK_QUEUE`, or else 'slipway'
   */
  taskQueue?: string;
  /** How to reach the worker's gateway, the HTTP server for logs, diffs, commands and terminals. */
  gateway?: {
    /**
     * The gateway's base URL. It must use https, unless it is a loopback address.
     *
     * @default `SLIPWAY_GATEWAY_URL`, or else the gateway of the launch's host
     */
    url?: string;
    /**
     * The bearer token for the gateway.
     *
     * @default `SLIPWAY_GATEWAY_TOKEN`, or else the token in `SLIPWAY_HOME`, which is not sent to a gateway that was
     * discovered on another host
     */
    token?: string;
  };
  /**
   * The base URL of the Temporal UI, used for the `ui` link in each result.
   *
   * @default The embedded UI when connecting to the embedded stack, or else `SLIPWAY_UI_URL`
   */
  ui?: string;
  /**
   * The environment variables that the defaults are read from.
   *
   * @default process.env
   */
  env?: Environment;
  /**
   * Called with status messages for a person who is waiting, for example that Temporal is unreachable.
   *
   * @default Notices are discarded
   */
  onNotice?: (notice: string) => void;
}

/** The Temporal client and the settings that all SDK calls share. */
export interface Session {
  client: Client;
  taskQueue: string;
  home: Home;
  /**
   * Whether `TEMPORAL_ADDRESS` or `TEMPORAL_PROFILE` is set, which usually means that the server is not the embedded
   * one.
   */
  hasTemporalAddress: boolean;
  /** Whether to use the optional search attribute. False with encryption, or once the server has refused it. */
  usesFilterAttribute: boolean;
  gateway: { url?: string; token?: string };
  ui: string | undefined;
  notify: (notice: string) => void;
  /** Aborted when the session is closed, which ends every pending call. */
  signal: AbortSignal;
  close(): Promise<void>;
}

const CONNECT_TIMEOUT_MS = 8000;
/** The embedded server is known to be alive, so only a busy machine makes it slow to answer. */
const EMBEDDED_CONNECT_TIMEOUT_MS = 60_000;

/** gRPC's backoff grows to two minutes by default, which would leave the client waiting long after a server restart. */
const RECONNECT_BACKOFF = { 'grpc.initial_reconnect_backoff_ms': 100, 'grpc.max_reconnect_backoff_ms': 1000 };

export async function openSession(options: ConnectOptions): Promise<Session> {
  const { env = process.env, onNotice: notify = () => undefined } = options;
  const home = findHome(env);
  const { client, ui } = options.client
    ? { client: options.client, ui: env.SLIPWAY_UI_URL }
    : await connectToTemporal(env, home, notify);
  const controller = new AbortController();
  return {
    client,
    home,
    notify,
    hasTemporalAddress: !usesEmbeddedStack(env),
    usesFilterAttribute:
      (options.client ? client.options.loadedDataConverter.payloadCodecs : encryptionKeys(env)).length === 0,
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

async function connectToTemporal(env: Environment, home: Home, notify: Session['notify']) {
  if (usesEmbeddedStack(env)) await ensureStack(env, home, notify);
  const target = await findTarget(env, home);
  const dataConverter = { payloadCodecs: [encryptionCodec(encryptionKeys(env))] };
  // gRPC would send even a loopback address through `https_proxy`.
  const channelArgs = {
    ...RECONNECT_BACKOFF,
    ...(isLoopback(target.connection.address) && { 'grpc.enable_http_proxy': 0 }),
  };
  const connectTimeout = target.isEmbedded ? EMBEDDED_CONNECT_TIMEOUT_MS : CONNECT_TIMEOUT_MS;
  const connection = Connection.lazy({ ...target.connection, connectTimeout, channelArgs });
  try {
    await connection.ensureConnected();
  } catch (error) {
    await connection.close();
    throw temporalUnreachable(target, error);
  }
  return { client: new Client({ connection, namespace: target.namespace, dataConverter }), ui: target.ui };
}

/** gRPC's CANCELLED, UNKNOWN, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, ABORTED, INTERNAL and UNAVAILABLE. */
const TRANSIENT_GRPC_CODES = [1, 2, 4, 8, 10, 13, 14];

export function grpcCause(error: unknown) {
  const cause = error instanceof Error ? error.cause : undefined;
  return [error, cause].find(isGrpcServiceError);
}

export function isOutage(error: unknown): boolean {
  return TRANSIENT_GRPC_CODES.includes(grpcCause(error)?.code ?? 0);
}

/** Runs an SDK call, and rethrows Temporal's errors as a `LaunchFailure`. */
export async function mapErrors<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw mapTemporalError(error);
  }
}

/** Converts a gRPC or missing-namespace error to `TEMPORAL_UNAVAILABLE`. Other errors are returned unchanged. */
export function mapTemporalError(error: unknown): unknown {
  const isNamespaceMissing = error instanceof Error && error.name === 'NamespaceNotFoundError';
  const reason = isNamespaceMissing ? error.message : grpcCause(error)?.details;
  if (reason === undefined) return error;
  return new LaunchFailure('TEMPORAL_UNAVAILABLE', `The call to Temporal failed: ${reason}`, {
    hint: 'Check that the server is running. Also check TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE and the credentials.',
  });
}
