import { fork, type ChildProcess } from 'node:child_process';
import type { Command, CommandResult } from './machine.ts';
import { builtFile } from './package.ts';

/** Starts a command. Without `command`, aborts the command with that id. */
// A worker may start the runner of a newer version that was installed over it, so these keys keep their names.
// `isHeard` asks for the command's output as it is printed, and `ran` is its result.
export type ToRunner =
  { id: number; command: Omit<Command, 'signal' | 'onOutput'>; isHeard: boolean } | { id: number; command?: never };
export type FromRunner = { id: number; output: string } | { id: number; ran: CommandResult };

interface PendingCommand extends Pick<Command, 'onOutput'> {
  settle: (result: CommandResult) => void;
}

/**
 * Starts a small helper process that runs commands, such as git, for the worker. Forking copies the parent's page
 * tables. In a process as large as a Temporal worker, that takes longer than most git commands do, and it blocks every
 * launch in the worker meanwhile.
 */
export function startRunner() {
  const pending = new Map<number, PendingCommand>();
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
    const onRunnerLost = () => {
      if (child !== started) return;
      child = undefined;
      for (const { settle } of pending.values())
        settle({ status: 'killed', stdout: '', stderr: "The worker's command runner died." });
    };
    return started
      .on('error', onRunnerLost)
      .on('disconnect', onRunnerLost)
      .on('message', (message: FromRunner) => {
        if ('ran' in message) pending.get(message.id)?.settle(message.ran);
        else pending.get(message.id)?.onOutput?.(message.output);
      });
  }

  async function run({ signal, onOutput, ...command }: Command): Promise<CommandResult> {
    signal?.throwIfAborted();
    const id = ++nextId;
    const runner = (child ??= start());
    const send = (message: ToRunner) => runner.connected && runner.send(message);
    const abort = () => send({ id });
    signal?.addEventListener('abort', abort);
    const result = await new Promise<CommandResult>((settle) => {
      pending.set(id, { settle, onOutput });
      send({ id, command, isHeard: onOutput !== undefined });
    });
    pending.delete(id);
    signal?.removeEventListener('abort', abort);
    signal?.throwIfAborted();
    return result;
  }

  child = start();
  return {
    run,
    close() {
      if (child?.connected) child.disconnect();
    },
  };
}
