import type { ClientConnectConfig } from '@temporalio/envconfig';
import { LaunchFailure, messageOf } from '../contract/failure.ts';
import { DEFAULT_TASK_QUEUE } from '../contract/steps.ts';
import type { Environment, Home } from '../system/home.ts';
import { ifRunning, readServerState, serverAddresses } from '../system/services.ts';

/** The Temporal server that an environment selects. */
export interface Target {
  connection: ClientConnectConfig['connectionOptions'] & { address: string };
  namespace: string;
  isEmbedded: boolean;
  ui?: string;
}

export function usesEmbeddedStack(env: Environment): boolean {
  return !env.TEMPORAL_ADDRESS && !env.TEMPORAL_PROFILE;
}

export function taskQueueOf(env: Environment): string {
  return env.SLIPWAY_TASK_QUEUE || DEFAULT_TASK_QUEUE;
}

export async function findTarget(env: Environment, home: Home): Promise<Target> {
  if (usesEmbeddedStack(env)) {
    const server = ifRunning(await readServerState(home));
    if (!server?.isReady) {
      throw new LaunchFailure('TEMPORAL_UNAVAILABLE', 'The embedded Temporal server is not running.', {
        hint: 'Start it with `slipway up`, or set TEMPORAL_ADDRESS to a server of your own.',
      });
    }
    const { address, ui } = serverAddresses(server);
    return { connection: { address }, namespace: 'default', isEmbedded: true, ui };
  }

  const { loadClientConnectConfig } = await import('@temporalio/envconfig');
  try {
    const { connectionOptions, namespace } = loadClientConnectConfig({
      overrideEnvVars: env as Record<string, string>,
    });
    const connection = { ...connectionOptions, address: connectionOptions.address ?? '127.0.0.1:7233' };
    return { connection, namespace: namespace || 'default', isEmbedded: false, ui: env.SLIPWAY_UI_URL };
  } catch (error) {
    throw new LaunchFailure('INVALID_CONFIG', `Temporal's settings cannot be read: ${messageOf(error)}`, {
      hint: 'Check the TEMPORAL_* variables.',
    });
  }
}

export function temporalUnreachable({ connection, isEmbedded }: Target, error: unknown): LaunchFailure {
  return new LaunchFailure('TEMPORAL_UNAVAILABLE', `No Temporal server answers at ${connection.address}.`, {
    hint: isEmbedded
      ? 'Run `slipway up --restart`.'
      : 'Start the server, or check TEMPORAL_ADDRESS. If that variable is unset, Slipway runs its embedded server.',
    output: messageOf(error),
  });
}
