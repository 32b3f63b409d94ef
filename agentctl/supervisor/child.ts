import { startAcp } from '../agents/acp.ts';
import { startHeadless } from '../agents/headless.ts';
import { startOnScreen } from '../agents/interactive.ts';
import { makeGate } from './gate.ts';
import { openLog, type Log } from '../log.ts';
import type { Logged } from '../logged-process.ts';
import { type Exit, type ProcessSpec } from '../protocol.ts';

export interface Child extends Pick<Logged, 'pid' | 'silent' | 'attach'> {
  gated: Promise<{ kind: 'gated' }>;
  openGate(line: string, timeoutMs: number): void;
  exited: Promise<Exit>;
}

/** Starts a script or the agent as the leader of a group of its own. `end` is to end it, with all of its run. */
export function startChild(folder: string, spec: ProcessSpec, end: () => void): Child {
  const log = openLog(spec);
  const gate = spec.hasGate ? makeGate(folder) : undefined;
  const child = start(folder, spec, log, end);

  let timedOut = false;
  const deadline = createDeadline(() => {
    timedOut = true;
    end();
  });
  deadline.set(spec.timeoutMs);

  return {
    ...child,
    gated: new Promise((resolve) => {
      void gate?.reached.then(() => {
        deadline.set(undefined);
        resolve({ kind: 'gated' });
      });
    }),
    openGate(line, timeoutMs) {
      // What was printed before the gate is logged first, as the prepare script's.
      child.drain();
      if (!gate?.open(line)) return;
      log.passTo('setup');
      deadline.set(timeoutMs);
    },
    exited: child.exited.then((ended) => {
      deadline.set(undefined);
      gate?.close();
      return ended.kind === 'exited' ? { ...ended, timedOut, output: log.lastLines('all') } : ended;
    }),
  };
}

function start(folder: string, spec: ProcessSpec, log: Log, end: () => void): Logged {
  const { agent = { kind: 'headless', format: 'text' } } = spec;
  if (agent.kind === 'terminal') return startOnScreen(folder, spec, log);
  return agent.kind === 'acp' ? startAcp(folder, spec, agent, log, end) : startHeadless(folder, spec, agent, log);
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
