import type { Duplex } from 'node:stream';
import type { Broker, Supervisor } from '../../agentctl/protocol.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import type { Machine } from '../../system/machine.ts';
import { receive } from '../../system/messages.ts';
import { unlessAborted } from '../../system/promises.ts';
import { createRpc, type RpcCall } from '../../system/rpc.ts';
import { agentctlEnvironment } from '../env/filter.ts';
import { ConnectionClosedError } from '../machines/connection.ts';

export type AgentctlConnections = ReturnType<typeof createAgentctlConnections>;

const MAX_DISCONNECTS = 5;

/**
 * This worker's connections to agentctl, one for each agentctl folder. Each opens at its first use, and after a break.
 */
export function createAgentctlConnections(brokerFor: (folder: string) => Broker) {
  const connections = new Map<string, Promise<{ stream: Duplex; call: RpcCall }>>();

  function connect(machine: Machine, folder: string) {
    const existing = connections.get(folder);
    if (existing) return existing;
    const forget = () => connections.get(folder) === connection && connections.delete(folder);
    const connection = openAgentctlStream(machine, folder).then((stream) => {
      stream.on('close', forget);
      const { call, onMessage } = createRpc(stream, brokerFor(folder));
      receive(stream, onMessage);
      // Registers this connection as the worker's, so that it receives credential requests.
      void call('attend', null);
      return { stream, call };
    });
    connection.catch(forget);
    connections.set(folder, connection);
    return connection;
  }

  function close(folder: string): void {
    connections.get(folder)?.then(({ stream }) => stream.destroy(), ignore);
    connections.delete(folder);
  }

  return {
    /** The methods of the agentctl in `folder`. The first call starts that agentctl if it is not running. */
    of(machine: Machine, folder: string, signal: AbortSignal): Supervisor {
      // Every method is idempotent, so a call whose stream broke is sent again. A broken stream is never an answer.
      const method = (name: keyof Supervisor) => async (argument: unknown) => {
        for (let disconnects = 0; disconnects < MAX_DISCONNECTS; disconnects++) {
          signal.throwIfAborted();
          const { call, stream } = await unlessAborted(connect(machine, folder), signal);
          const response = await unlessAborted(call(name, argument), signal);
          if (response && 'error' in response) throw new Error(`agentctl: ${response.error}`);
          if (response) return response.value as never;
          // The limit is for an agentctl that keeps dying. A break in the network does not count towards it.
          if (stream.errored instanceof ConnectionClosedError) disconnects--;
        }
        throw new LaunchFailure('PROCESS_LOST', `The stream to agentctl broke ${MAX_DISCONNECTS} times.`, {
          hint: 'Check what is killing agentctl on the host, such as the out-of-memory killer.',
        });
      };
      return {
        start: method('start'),
        awaitGate: method('awaitGate'),
        openGate: method('openGate'),
        awaitExit: method('awaitExit'),
        equip: method('equip'),
        endAgent: method('endAgent'),
        awaitQuestion: method('awaitQuestion'),
        inspect: method('inspect'),
        answerQuestion: method('answerQuestion'),
        stop: method('stop'),
      };
    },
    connectInBackground(machine: Machine, folder: string): void {
      connect(machine, folder).catch(ignore);
    },
    has: (folder: string) => connections.has(folder),
    close,
    closeAll() {
      [...connections.keys()].forEach(close);
    },
  };
}

/** A new stream to the agentctl in `folder`, which is started if it is not running. */
export async function openAgentctlStream(machine: Machine, folder: string): Promise<Duplex> {
  return machine.connectToAgentctl(folder, agentctlEnvironment(await machine.env()));
}

function ignore(): void {
  // The next caller that needs the connection gets the error.
}
