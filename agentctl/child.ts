import { spawn, type StdioOptions } from 'node:child_process';
import { closeSync } from 'node:fs';
import type { Duplex } from 'node:stream';
import { errorCode } from '../system/files.ts';
import { captureOutput } from './output.ts';
import { GATE_FD, type Exit, type ProcessSpec } from './protocol.ts';

export interface Child {
  /** Undefined when the program could not be started. */
  pid: number | undefined;
  gated: Promise<{ kind: 'gated' }>;
  openGate(line: string, timeoutMs: number): void;
  /** Settles when the process itself exits, whatever it leaves in the background. */
  exited: Promise<Exit>;
  /** Settles when what it left in the background has let go of its output too. */
  silent: Promise<unknown>;
}

/** Starts a script or the agent as the leader of a group of its own. `onDeadline` is to end it. */
export function startChild(folder: string, spec: ProcessSpec, onDeadline: () => void): Child {
  const output = captureOutput(folder, spec);
  const stdio: StdioOptions = ['ignore', ...output.descriptors];
  if (spec.hasGate) stdio.push(...Array<'ignore'>(GATE_FD - stdio.length).fill('ignore'), 'pipe');
  const [program = '', ...args] = spec.argv;
  let child;
  try {
    child = spawn(program, args, { cwd: spec.cwd, env: spec.env, detached: true, stdio });
  } finally {
    output.descriptors.forEach((descriptor) => {
      closeSync(descriptor);
    });
  }

  let timedOut = false;
  const deadline = createDeadline(() => {
    timedOut = true;
    onDeadline();
  });
  deadline.set(spec.timeoutMs);

  let gate = (child.stdio as unknown[])[GATE_FD] as Duplex | undefined;
  // A script that has died cannot be written to, and its exit says so.
  gate?.on('error', () => undefined);

  const exited = new Promise<Exit>((resolve) => {
    child.on('error', (error) => {
      resolve({ kind: 'unstartable', code: errorCode(error) ?? error.message });
    });
    child.on('exit', (exitCode, signal) => {
      const how = signal === null ? { exitCode: exitCode ?? undefined } : { signal };
      resolve({ kind: 'exited', ...how, timedOut, output: output.drain() });
    });
  });
  return {
    pid: child.pid,
    gated: new Promise((resolve) =>
      gate?.once('data', () => {
        deadline.set(undefined);
        resolve({ kind: 'gated' });
      }),
    ),
    openGate(line, timeoutMs) {
      if (!gate || child.exitCode !== null || child.signalCode !== null) return;
      output.passTo('setup');
      deadline.set(timeoutMs);
      gate.end(`${line}\n`);
      gate = undefined;
    },
    exited: exited.finally(() => {
      deadline.set(undefined);
    }),
    silent: output.closed,
  };
}

/** Goes by the wall clock, in short naps: a timer stands still while the machine sleeps, and overflows at 24 days. */
function createDeadline(expire: () => void) {
  let timer: NodeJS.Timeout | undefined;
  const watch = (at: number) => {
    if (Date.now() >= at) expire();
    else timer = setTimeout(watch, Math.min(at - Date.now(), 5000), at);
  };
  return {
    set(timeoutMs: number | undefined) {
      clearTimeout(timer);
      if (timeoutMs !== undefined) timer = setTimeout(watch, 0, Date.now() + timeoutMs);
    },
  };
}
