// The runner process that runner.ts starts. It exits when its parent does.
import { messageOf } from '../contract/failure.ts';
import type { CommandResult } from './machine.ts';
import { runCommand } from './run-command.ts';
import type { FromRunner, ToRunner } from './runner.ts';

function serve(): void {
  const running = new Map<number, AbortController>();
  const send = (message: FromRunner) => process.connected && process.send?.(message);

  process.on('message', (message: ToRunner) => {
    const { id, command } = message;
    if (!command) {
      running.get(id)?.abort();
      return;
    }
    const controller = new AbortController();
    running.set(id, controller);
    const onOutput = message.isHeard ? (output: string) => send({ id, output }) : undefined;
    void runCommand({ ...command, signal: controller.signal, onOutput })
      .catch((error: unknown): CommandResult => ({ status: 'unstartable', stdout: '', stderr: messageOf(error) }))
      .then((result) => {
        running.delete(id);
        send({ id, ran: result });
      });
  });
  process.on('disconnect', () => process.exit());
  // A service manager signals every process at once. Ignore that signal: the worker decides when to end the commands.
  process.on('SIGTERM', () => undefined);
}

serve();
