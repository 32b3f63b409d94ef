import { startAcp } from '../agents/acp.ts';
import { startHeadless } from '../agents/headless.ts';
import { startInteractive } from '../agents/interactive.ts';
import { makeGate } from './gate.ts';
import { openLog, type Log } from '../log.ts';
import type { LoggedProcess } from '../logged-process.ts';
import { type Exit, type ProcessSpec } from '../protocol.ts';

export interface Child extends Pick<LoggedProcess, 'pid' | 'outputClosed' | 'attach'> {
  /** Resolves when a prepare script has reached its gate. */
  gated: Promise<{ kind: 'gated' }>;
  openGate(line: string, timeoutMs: number): void;
  exited: Promise<Exit>;
}

/**
 * Starts a script or the agent as the leader of a new process group. `endRun` must kill all processes of the run,
 * including this one.
 */
export function startChild(folder: string, spec: ProcessSpec, endRun: () => void): Child {
  const log = openLog(spec);
  const gate = spec.hasGate ? makeGate(folder) : undefined;
  const child = start(folder, spec, log, endRun);

  let timedOut = false;
  const deadline = createDeadline(() => {
    timedOut = true;
    endRun();
  });
  deadline.set(spec.timeoutMs);

  return {
    ...child,
    outputClosed: child.outputClosed.then(log.writeEnd),
    gated: new Promise((resolve) => {
      void gate?.reached.then(() => {
        deadline.set(undefined);
        resolve({ kind: 'gated' });
      });
    }),
    openGate(line, timeoutMs) {
      // Flush the output from before the gate first, so that it is logged as the prepare script's.
      child.drain();
      if (!gate?.open(line)) return;
      log.setSource('setup');
      deadline.set(timeoutMs);
    },
    exited: child.exited.then((ended) => {
      deadline.set(undefined);
      gate?.close();
      log.writeEnd();
      return ended.kind === 'exited' ? { ...ended, timedOut, output: log.lastLines('all') } : ended;
    }),
  };
}

function start(folder: string, spec: ProcessSpec, log: Log, endRun: () => void): LoggedProcess {
  const { agent = { kind: 'headless', format: 'text' } } = spec;
  if (agent.kind === 'terminal') return startInteractive(folder, spec, log);
  return agent.kind === 'acp' ? startAcp(folder, spec, agent, log, endRun) : startHeadless(folder, spec, agent, log);
}

/**
 * A deadline that checks the wall clock every few seconds. One long timer would not work: timers stop while the machine
 * sleeps, and overflow after 24 days.
 */
function createDeadline(onExpired: () => void) {
  let timer: NodeJS.Timeout | undefined;
  const watch = (at: number) => {
    if (Date.now() >= at) onExpired();
    else timer = setTimeout(watch, Math.min(at - Date.now(), 5000), at);
  };
  return {
    set(timeoutMs: number | undefined) {
      clearTimeout(timer);
      if (timeoutMs !== undefined) timer = setTimeout(watch, 0, Date.now() + timeoutMs);
    },
  };
}
