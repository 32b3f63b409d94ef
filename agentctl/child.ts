import { errorCode } from '../system/files.ts';
import { makeGate } from './gate.ts';
import { captureOutput } from './output.ts';
import { type Exit, type ProcessSpec } from './protocol.ts';
import { spawnLeader } from './spawn.ts';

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
  const gate = spec.hasGate ? makeGate(folder) : undefined;
  const child = spawnLeader(folder, spec, ['ignore', ...output.descriptors]);

  let timedOut = false;
  const deadline = createDeadline(() => {
    timedOut = true;
    onDeadline();
  });
  deadline.set(spec.timeoutMs);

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
    gated: new Promise((resolve) => {
      void gate?.reached.then(() => {
        deadline.set(undefined);
        resolve({ kind: 'gated' });
      });
    }),
    openGate(line, timeoutMs) {
      // What was printed before the gate is logged first, as the prepare script's.
      output.drain();
      if (!gate?.open(line)) return;
      output.passTo('setup');
      deadline.set(timeoutMs);
    },
    exited: exited.finally(() => {
      deadline.set(undefined);
      gate?.close();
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
