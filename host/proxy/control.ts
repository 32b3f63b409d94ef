import type { Socket } from 'node:net';
import { join } from 'node:path';
import type { LaunchProxy } from '../../proxy/protocol.ts';
import { socketPath } from '../../system/connect-agentctl.ts';
import { errorCode } from '../../system/files.ts';
import { shortHash, type Environment, type Home } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import { receive } from '../../system/messages.ts';
import { builtFile } from '../../system/package.ts';
import { createRpc } from '../../system/rpc.ts';
import { connectToSocket, startDetachedServer } from '../../system/start-server.ts';
import { allowListed, filterEnvironment } from '../env/filter.ts';

export type Control = ReturnType<typeof controlOver>;

interface ProxyHost {
  home: Home;
  machine: Machine;
  env: Environment;
}

/** Connects to a machine's proxy. Undefined if none is running. */
export async function findProxy(home: Home, machineId: string): Promise<Control | undefined> {
  try {
    return controlOver(await connectToSocket(await controlSocketOf(home, machineId)));
  } catch (error) {
    // After any other error, a proxy may well be running, and a second one would count on its own.
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ECONNREFUSED') return undefined;
    throw error;
  }
}

/** Starts a machine's proxy, which reaches the network as the worker does, and connects to it. */
export async function startProxy(
  { home, machine, env }: ProxyHost,
  machineId: string,
  ledger: string,
): Promise<Control> {
  const socket = await controlSocketOf(home, machineId);
  const network = filterEnvironment(env, (name) => /^(?:https?|all|no)_proxy$/i.test(name));
  await startDetachedServer(machine, 'The launch proxy', [builtFile('#proxy'), socket, ledger], {
    ...allowListed(env),
    ...network,
  });
  return controlOver(await connectToSocket(socket));
}

function controlSocketOf(home: Home, machineId: string): Promise<string> {
  return socketPath(shortHash(`proxy ${join(home.launches, machineId)}`), home.sockets);
}

function controlOver(socket: Socket) {
  const { call, onMessage } = createRpc(socket, {});
  receive(socket, onMessage);
  return {
    socket,
    /** Resolves with undefined if the proxy ends before it answers. */
    async call<Name extends keyof LaunchProxy>(name: Name, argument: Parameters<LaunchProxy[Name]>[0]) {
      const response = await call(name, argument);
      if (response && 'error' in response) throw new Error(response.error);
      return response as { value: Awaited<ReturnType<LaunchProxy[Name]>> } | undefined;
    },
  };
}
