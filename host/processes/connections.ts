import type { Duplex } from 'node:stream';
import type { Broker, Supervisor } from '../../agentctl/protocol.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { createRpc, type RpcCall } from '../../system/rpc.ts';
import { receive } from '../../system/messages.ts';
import { unlessAborted } from '../../system/promises.ts';
import type { Machine } from '../../system/machine.ts';
import { agentctlEnvironment } from '../env/filter.ts';
import { WireBroke } from '../machines/connection.ts';

export type Supervisors = ReturnType<typeof createSupervisors>;

const MOST_BREAKS = 5;

/** This worker's streams to agentctl: one per folder, opened on first use and again after a break. */
export function createSupervisors(brokerFor: (folder: string) => Broker) {
  const links = new Map<string, Promise<{ stream: Duplex; ask: RpcCall }>>();

  function linkTo(machine: Machine, folder: string) {
    const known = links.get(folder);
    if (known) return known;
    const forget = () => links.get(folder) === link && links.delete(folder);
    const link = reachAgentctl(machine, folder).then((stream) => {
      stream.on('close', forget);
      const { call: ask, onMessage: hear } = createRpc(stream, brokerFor(folder));
      receive(stream, hear);
      void ask('attend', null);
      return { stream, ask };
    });
    link.catch(forget);
    links.set(folder, link);
    return link;
  }

  function hangUp(folder: string): void {
    links.get(folder)?.then(({ stream }) => stream.destroy(), ignore);
    links.delete(folder);
  }

  return {
    of(machine: Machine, folder: string, signal: AbortSignal): Supervisor {
      // Every call has its effect once, so a broken stream is simply asked again. It never counts as an answer.
      const call = (method: keyof Supervisor) => async (argument: unknown) => {
        for (let breaks = 0; breaks < MOST_BREAKS; breaks++) {
          signal.throwIfAborted();
          const { ask, stream } = await unlessAborted(linkTo(machine, folder), signal);
          const answer = await unlessAborted(ask(method, argument), signal);
          if (answer && 'error' in answer) throw new Error(`agentctl: ${answer.error}`);
          if (answer) return answer.value as never;
          // A network may break any number of times, and that says nothing of agentctl.
          if (stream.errored instanceof WireBroke) breaks--;
        }
        throw new LaunchFailure('PROCESS_LOST', `The stream to agentctl broke ${MOST_BREAKS} times.`, {
          hint: 'Look on the host for what ends it, such as the out-of-memory killer.',
        });
      };
      return {
        start: call('start'),
        awaitGate: call('awaitGate'),
        openGate: call('openGate'),
        awaitExit: call('awaitExit'),
        equip: call('equip'),
        stop: call('stop'),
      };
    },
    /** Starts agentctl while other work goes on. If that fails, so does its first use. */
    warmUp(machine: Machine, folder: string): void {
      linkTo(machine, folder).catch(ignore);
    },
    has: (folder: string) => links.has(folder),
    hangUp,
    hangUpAll() {
      [...links.keys()].forEach(hangUp);
    },
  };
}

export async function reachAgentctl(machine: Machine, folder: string): Promise<Duplex> {
  return machine.connectToAgentctl(folder, agentctlEnvironment(await machine.env()));
}

function ignore(): void {
  // The caller that needs the stream gets the error.
}
