import { constants } from 'node:os';
import { pipeline } from 'node:stream/promises';
import type { Spawned } from '../client/index.ts';
import type { Size } from '../contract/frames.ts';

export function terminalSize(): Size {
  const { columns, rows } = process.stdout.isTTY ? process.stdout : process.stderr;
  return { columns: columns || 80, rows: rows || 24 };
}

/** Joins this process's streams to a command's, until that ends, and takes its exit status as a shell would. */
export async function joinCommand(command: Spawned, isTerminal: boolean): Promise<void> {
  const { stdin, stdout, stderr } = process;
  const isRaw = isTerminal && stdin.isTTY;
  const resize = () => {
    command.resize(terminalSize());
  };
  // In raw mode Ctrl-C is a byte for the other terminal, and no signal here.
  if (isRaw) stdin.setRawMode(true);
  if (isTerminal) process.on('SIGWINCH', resize);
  stdin.pipe(command.stdin);
  const shown = Promise.all([
    pipeline(command.stdout, stdout, { end: false }),
    pipeline(command.stderr, stderr, { end: false }),
  ]);
  try {
    const { exitCode, signal } = await command.exited;
    process.exitCode = exitCode ?? 128 + constants.signals[signal as NodeJS.Signals];
  } finally {
    await shown;
    if (isRaw) stdin.setRawMode(false);
    process.off('SIGWINCH', resize);
    stdin.destroy();
  }
}
