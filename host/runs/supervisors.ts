import type { Duplex } from 'node:stream';
import { receive, send, type Answer, type Supervisor } from '../../agentctl/protocol.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { unlessAborted } from '../../system/promises.ts';
import type { Machine } from '../../system/machine.ts';
import { agentctlEnvironment } from '../environment.ts';

export type Supervisors = ReturnType<typeof createSupervisors>;

type Ask = (method: keyof Supervisor, argument: unknown) => Promise<Answer | undefined>;

const MOST_BREAKS = 5;

/** This worker's streams to agentctl: one per folder, opened on first use and again after a break. */
export function createSupervisors() {
  const links = new Map<string, Promise<{ stream: Duplex; ask: Ask }>>();

  function linkTo(machine: Machine, folder: string) {
    const known = links.get(folder);
    if (known) return known;
    const forget = () => links.get(folder) === link && links.delete(folder);
    const link = machine.reachAgentctl(folder, agentctlEnvironment(machine.env)).then((stream) => {
      stream.on('close', forget);
      return { stream, ask: converse(stream) };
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
          const { ask } = await linkTo(machine, folder);
          signal.throwIfAborted();
          const answer = await unlessAborted(ask(method, argument), signal);
          if (answer && 'error' in answer) throw new Error(`agentctl: ${answer.error}`);
          if (answer) return answer.value as never;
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

/** Matches answers to questions. When the stream closes, every open question gets `undefined`. */
function converse(stream: Duplex): Ask {
  const waiting = new Map<number, (answer?: Answer) => void>();
  let nextId = 0;
  receive(stream, (message) => {
    const answer = message as Answer;
    waiting.get(answer.id)?.(answer);
    waiting.delete(answer.id);
  });
  stream.on('close', () => {
    for (const settle of waiting.values()) settle();
  });
  return (method, argument) =>
    new Promise((resolve) => {
      if (stream.closed) resolve(undefined);
      waiting.set(++nextId, resolve);
      send(stream, { id: nextId, method, argument });
    });
}

function ignore(): void {
  // The caller that needs the stream gets the error.
}
