import { createInterface } from 'node:readline';
import type { Duplex } from 'node:stream';
import type { ProcessName } from '../contract/log.ts';

/** A prepare script writes a line to one named pipe when it has reached its gate, and then reads from the other. */
export function gatePipes(folder: string) {
  return { reached: `${folder}/gate.reached`, opened: `${folder}/gate.opened` };
}

/** The variable that marks every process of one agentctl, however it detaches. */
export const MARKER = 'SLIPWAY_RUN';

export interface ProcessSpec {
  name: ProcessName;
  argv: string[];
  cwd: string;
  env: Record<string, string | undefined>;
  /** The file that its output is appended to. */
  log: string;
  /** Values that are masked in that output. */
  secrets: string[];
  hasGate: boolean;
  timeoutMs?: number;
  /** How long a process has between TERM and KILL. */
  graceMs: number;
}

export type Exit =
  | { kind: 'exited'; exitCode?: number; signal?: string; timedOut: boolean; output: string }
  | { kind: 'unstartable'; code: string }
  /** It was claimed by an agentctl that has died: nobody knows how it ended, and it is never started again. */
  | { kind: 'lost' };

/** What agentctl does. Each call can be repeated, by this worker or the next, and has its effect once. */
export interface Supervisor {
  /** Answers with the exit where the process is already over. */
  start(spec: ProcessSpec): Promise<Exit | { kind: 'running' }>;
  awaitGate(call: { name: ProcessName }): Promise<Exit | { kind: 'gated' }>;
  /** Sends a line through the gate. What follows is logged as setup, with a deadline of its own. */
  openGate(call: { name: ProcessName; line: string; timeoutMs: number }): Promise<null>;
  awaitExit(call: { name: ProcessName }): Promise<Exit>;
  /** Ends every process, and answers with the exits of those that were started. */
  stop(call: { graceMs: number }): Promise<{ exits: Partial<Record<ProcessName, Exit>>; survivors: number[] }>;
}

export interface Question {
  id: number;
  method: keyof Supervisor;
  argument: unknown;
}

export type Answer = { id: number; value: unknown } | { id: number; error: string };

/** Messages are lines of JSON. */
export function send(stream: Duplex, message: Question | Answer): void {
  stream.write(`${JSON.stringify(message)}\n`);
}

/** A line that is no message ends the stream, and so does an error: the stream's `close` tells of both. */
export function receive(stream: Duplex, handle: (message: unknown) => void): void {
  const hangUp = () => stream.destroy();
  stream.on('error', hangUp);
  createInterface({ input: stream })
    .on('error', hangUp)
    .on('line', (line) => {
      try {
        handle(JSON.parse(line));
      } catch {
        hangUp();
      }
    });
}
