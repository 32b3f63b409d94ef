import { fork, type ChildProcess } from 'node:child_process';
import type { Command, CommandResult } from './machine.ts';
import { builtFile } from './package.ts';

export type ToRunner =
  { id: number; command: Omit<Command, 'signal' | 'onOutput'>; isHeard: boolean } | { id: number; command?: never };
export type FromRunner = { id: number; output: string } | { id: number; ran: CommandResult };

export type Runner = ReturnType<typeof startRunner>;

interface Waiting extends Pick<Command, 'onOutput'> {
  settle: (ran: CommandResult) => void;
}

/**
 * Runs commands from a small process of its own. Starting a child copies the parent's page tables, which in a process
 * as large as a Temporal worker costs more than most git commands do, and stalls everything else in it.
 */
export function startRunner() {
  const waiting = new Map<number, Waiting>();
  let nextId = 0;
  let child: ChildProcess | undefined;

  function start(): ChildProcess {
    const started = fork(builtFile('#runner'), {
      env: {},
      execArgv: ['--max-semi-space-size=1', '--no-opt'],
      detached: true,
      stdio: 'ignore',
      serialization: 'advanced',
    });
    const lose = () => {
      if (child !== started) return;
      child = undefined;
      for (const { settle } of waiting.values())
        settle({ status: 'killed', stdout: '', stderr: "The worker's command runner died." });
    };
    return started
      .on('error', lose)
      .on('disconnect', lose)
      .on('message', (message: FromRunner) => {
        if ('ran' in message) waiting.get(message.id)?.settle(message.ran);
        else waiting.get(message.id)?.onOutput?.(message.output);
      });
  }

  async function run({ signal, onOutput, ...command }: Command): Promise<CommandResult> {
    signal?.throwIfAborted();
    const id = ++nextId;
    const runner = (child ??= start());
    const send = (message: ToRunner) => runner.connected && runner.send(message);
    const abort = () => send({ id });
    signal?.addEventListener('abort', abort);
    const ran = await new Promise<CommandResult>((settle) => {
      waiting.set(id, { settle, onOutput });
      send({ id, command, isHeard: onOutput !== undefined });
    });
    waiting.delete(id);
    signal?.removeEventListener('abort', abort);
    signal?.throwIfAborted();
    return ran;
  }

  child = start();
  return {
    run,
    close() {
      if (child?.connected) child.disconnect();
    },
  };
}
