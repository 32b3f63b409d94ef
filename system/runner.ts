import { fork, type ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { endProcesses } from './end-processes.ts';
import type { Command, CommandResult } from './machine.ts';
import { builtFile } from './package.ts';

/** Starts a command. Without `command`, aborts the command with that id. */
// A worker may start the runner of a newer version that was installed over it, so these keys keep their names.
// `isHeard` asks for the command's output as it is printed, and `ran` is its result.
export type ToRunner =
  { id: number; command: Omit<Command, 'signal' | 'onOutput'>; isHeard: boolean } | { id: number; command?: never };
export type FromRunner = { id: number; output: string } | { id: number; ran: CommandResult };

/** The variable that marks a runner's commands, so that they can be ended if the runner dies. */
const MARKER = 'SLIPWAY_RUNNER';
const GRACE_MS = 2000;

interface PendingCommand extends Pick<Command, 'onOutput'> {
  settle: (result: CommandResult) => void;
}

/**
 * Starts a small helper process that runs commands, such as git and agentctl, for the worker. Forking copies the parent's page
 * tables. In a process as large as a Temporal worker, that takes longer than most git commands do, and it blocks every
 * launch in the worker meanwhile.
 */
export function startRunner() {
  const pending = new Map<number, PendingCommand>();
  let nextId = 0;
  let isClosed = false;
  let current: { child: ChildProcess; id: string } | undefined;

  function start() {
    const id = randomUUID();
    const child = fork(builtFile('#runner'), {
      env: {},
      execArgv: ['--max-semi-space-size=1', '--no-opt'],
      detached: true,
      stdio: 'ignore',
      serialization: 'advanced',
    });
    const onRunnerLost = () => {
      if (current?.child !== child) return;
      current = undefined;
      const lost = [...pending.values()];
      // The callers are told only after the commands have ended, since they may start the same commands again.
      void Promise.allSettled([lost.length > 0 && endProcesses({ marker: `${MARKER}=${id}` }, GRACE_MS)]).then(() => {
        for (const { settle } of lost)
          settle({ status: 'killed', stdout: '', stderr: "The worker's command runner died." });
      });
    };
    child
      .on('error', onRunnerLost)
      .on('disconnect', onRunnerLost)
      .on('message', (message: FromRunner) => {
        if ('ran' in message) pending.get(message.id)?.settle(message.ran);
        else pending.get(message.id)?.onOutput?.(message.output);
      });
    return { child, id };
  }

  async function run({ signal, onOutput, ...command }: Command): Promise<CommandResult> {
    signal?.throwIfAborted();
    // A new runner would keep this process from exiting.
    if (isClosed) return { status: 'killed', stdout: '', stderr: 'The worker has shut down.' };
    const id = ++nextId;
    const { child, id: runnerId } = (current ??= start());
    const send = (message: ToRunner) => child.connected && child.send(message);
    const env = command.isServer ? command.env : { ...command.env, [MARKER]: runnerId };
    const abort = () => send({ id });
    signal?.addEventListener('abort', abort);
    const result = await new Promise<CommandResult>((settle) => {
      pending.set(id, { settle, onOutput });
      send({ id, command: { ...command, env }, isHeard: onOutput !== undefined });
    });
    pending.delete(id);
    signal?.removeEventListener('abort', abort);
    signal?.throwIfAborted();
    return result;
  }

  current = start();
  return {
    run,
    close() {
      isClosed = true;
      if (current?.child.connected) current.child.disconnect();
    },
  };
}
