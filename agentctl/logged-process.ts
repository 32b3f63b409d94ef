import type { Socket } from 'node:net';
import { join } from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import type { Size } from '../contract/frames.ts';
import { errorCode } from '../system/files.ts';
import { makeFifos, openPipe } from './fifo.ts';
import type { Channel } from './log.ts';
import type { Exited, ProcessSpec } from './protocol.ts';
import { spawnLeader } from './spawn.ts';

export type ProcessEnd = Omit<Exited, 'timedOut' | 'output'> | { kind: 'unstartable'; code: string };

/** A process whose output goes to the log. */
export interface LoggedProcess {
  /** Undefined when the program could not be started. */
  pid: number | undefined;
  /** Logs all that has been printed so far. */
  drain(): void;
  /** Settles when the process itself exits, even if it leaves background processes running. */
  exited: Promise<ProcessEnd>;
  /** Settles when its background processes have also closed stdout and stderr. */
  outputClosed: Promise<unknown>;
  /**
   * Attaches a caller to the process's terminal, and returns the handler for that caller's messages. Absent without a
   * terminal.
   */
  attach?: (socket: Socket, size: Size) => (message: object) => void;
  /** Whether SIGINT makes the process report what it has used, which SIGTERM does not. */
  reportsOnInterrupt?: () => boolean;
  /** The id of the agent's session, as far as it is known yet. */
  session?: () => string | undefined;
}

const STREAMS = ['stdout', 'stderr'] as const;

/**
 * Starts a process with its stdout and stderr on named pipes. `input` is the descriptor for its stdin, and this
 * function closes it.
 */
export function startLogged(
  folder: string,
  spec: ProcessSpec,
  channels: Record<(typeof STREAMS)[number], Channel>,
  input: number | 'ignore' = 'ignore',
): LoggedProcess {
  const pathOf = (stream: string) => join(folder, `${spec.name}.${stream}`);
  makeFifos(STREAMS.map(pathOf));
  const pipes = STREAMS.map((stream) => openTextPipe(pathOf(stream), channels[stream]));
  const child = spawnLeader(folder, spec, [input, ...pipes.map(({ writer }) => writer)]);
  const drain = () => {
    for (const pipe of pipes) pipe.drain();
  };
  return {
    pid: child.pid,
    drain,
    exited: new Promise((resolve) => {
      child.on('error', (error) => {
        resolve({ kind: 'unstartable', code: errorCode(error) ?? error.message });
      });
      child.on('exit', (exitCode, signal) => {
        drain();
        resolve({ kind: 'exited', ...(signal === null ? { exitCode: exitCode ?? undefined } : { signal }) });
      });
    }),
    outputClosed: Promise.all(pipes.map(({ closed }) => closed)),
  };
}

function openTextPipe(path: string, channel: Channel) {
  const decoder = new StringDecoder();
  const pipe = openPipe(path, (bytes) => {
    channel.write(decoder.write(bytes));
  });
  const drain = () => {
    pipe.drain();
    channel.flush();
  };
  return { writer: pipe.writer, drain, closed: pipe.closed.then(drain) };
}
