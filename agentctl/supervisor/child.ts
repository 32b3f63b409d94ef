import { setTimeout as sleep } from 'node:timers/promises';
import { signal } from '../../system/end-processes.ts';
import { startAcp } from '../agents/acp.ts';
import { startAskingClaude } from '../agents/claude-asking.ts';
import { startHeadless } from '../agents/headless.ts';
import { startInteractive } from '../agents/interactive.ts';
import { createQuestions, type Questions } from '../agents/questions.ts';
import { createDeadline, watchIdleness } from './deadlines.ts';
import { makeGate } from './gate.ts';
import { openLog, type Log } from '../log.ts';
import type { LoggedProcess } from '../logged-process.ts';
import type { Exit, Exited, ProcessSpec } from '../protocol.ts';

export interface Child extends Pick<LoggedProcess, 'pid' | 'outputClosed' | 'attach' | 'session'> {
  /** Resolves when a prepare script has reached its gate. */
  gated: Promise<{ kind: 'gated' }>;
  openGate(line: string, timeoutMs: number): void;
  exited: Promise<Exit>;
  questions: Questions;
  /** Call this before the process is killed. It lets an agent report what it has used, for at most `waitMs`. */
  prepareEnd(waitMs: number, reason?: Exited['endedFor']): Promise<void>;
}

/** Kill all processes of the run, or those of the agent. */
interface KillCallbacks {
  endRun: () => void;
  endAgent: () => void;
}

/** Starts a script or the agent as the leader of a new process group. */
export function startChild(folder: string, spec: ProcessSpec, { endRun, endAgent }: KillCallbacks): Child {
  const log = openLog(spec);
  const gate = spec.hasGate ? makeGate(folder) : undefined;
  const questions = createQuestions();
  const child = start(folder, spec, log, { questions, endAgent });

  let [timedOut, hasExited] = [false, false];
  let endedFor: Exited['endedFor'];
  let preparing: Promise<unknown> | undefined;
  const deadline = createDeadline(() => {
    timedOut = true;
    endRun();
  });
  deadline.set(spec.timeoutMs);
  const stopWatching = watchIdleness(
    spec.idleMs,
    () => Math.max(log.lastOutputAt(), questions.lastWaitedAt()),
    () => {
      endedFor ??= 'idleness';
      endRun();
    },
  );

  return {
    ...child,
    questions,
    async prepareEnd(waitMs, reason) {
      stopWatching();
      if (hasExited) return;
      endedFor ??= reason;
      if (!preparing && child.pid !== undefined && child.reportsOnInterrupt?.()) {
        signal(child.pid, 'SIGINT');
        preparing = Promise.race([child.exited, sleep(waitMs)]);
      }
      await preparing;
    },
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
      hasExited = true;
      deadline.set(undefined);
      stopWatching();
      questions.end();
      gate?.close();
      log.writeEnd();
      return ended.kind === 'exited' ? { ...ended, timedOut, endedFor, output: log.lastLines('all') } : ended;
    }),
  };
}

function start(
  folder: string,
  spec: ProcessSpec,
  log: Log,
  turn: { questions: Questions; endAgent: () => void },
): LoggedProcess {
  const { agent = { kind: 'headless', format: 'text' } } = spec;
  if (agent.kind === 'terminal') return startInteractive(folder, spec, log);
  if (agent.kind === 'acp') return startAcp(folder, spec, agent, log, turn);
  if (agent.asks) return startAskingClaude(folder, spec, agent.input ?? '', log, turn.questions);
  return startHeadless(folder, spec, agent, log);
}
