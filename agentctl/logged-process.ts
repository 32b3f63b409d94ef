import type { Socket } from 'node:net';
import { join } from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import type { Size } from '../contract/frames.ts';
import { errorCode } from '../system/files.ts';
import { makeFifos, openPipe } from './fifo.ts';
import type { Channel } from './log.ts';
import type { AgentReport, ProcessSpec } from './protocol.ts';
import { spawnLeader } from './spawn.ts';

export type Ended =
  { kind: 'exited'; exitCode?: number; signal?: string; report?: AgentReport } | { kind: 'unstartable'; code: string };

/** A process whose output goes to the log. */
export interface Logged {
  /** Undefined when the program could not be started. */
  pid: number | undefined;
  /** Logs all that has been printed so far. */
  drain(): void;
  /** Settles when the process itself exits, whatever it leaves in the background. */
  exited: Promise<Ended>;
  /** Settles when what it left in the background has let go of its output too. */
  silent: Promise<unknown>;
  /** Where it has a terminal: joins a caller to it, and returns what hears that caller's input. */
  attach?: (socket: Socket, size: Size) => (message: object) => void;
}

const STREAMS = ['stdout', 'stderr'] as const;

/** Starts a process on two pipes. `input` is a descriptor, which is closed here. */
export function startLogged(
  folder: string,
  spec: ProcessSpec,
  channels: Record<(typeof STREAMS)[number], Channel>,
  input: number | 'ignore' = 'ignore',
): Logged {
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
    silent: Promise.all(pipes.map(({ closed }) => closed)),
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
