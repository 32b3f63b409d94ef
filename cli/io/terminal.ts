import { constants } from 'node:os';
import { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Launch, Spawned } from '../../client/index.ts';
import type { Size } from '../../contract/frames.ts';
import type { Output } from './output.ts';

/** Ctrl-], also as a terminal sends it to a program that has asked for every key by number. */
const DETACH_KEYS = ['\x1d', '\x1b[93;5u', '\x1b[27;5;93~'];
/** Undoes what a program may have switched on: key numbers, the mouse, focus and paste reports, and its own screen. */
const RESET = '\x1b[<u\x1b[>4;0m\x1b[?1000;1002;1003;1004;1006;2004;1047l\x1b[?25h\x1b[0m\r\n';

export function hasTerminal(): boolean {
  return process.stdin.isTTY && process.stdout.isTTY;
}

/** Joins the agent's terminal until the agent ends, or the person detaches. Returns whether they did. */
export async function attachTo(launch: Launch, output: Output): Promise<boolean> {
  const detach = new AbortController();
  const terminal = await launch.attach({ size: terminalSize(), signal: detach.signal });
  output.note('Attached. Ctrl-] detaches, and the agent goes on.');
  const keys = new Writable({
    write(bytes: Buffer, _, done) {
      const at = Math.min(...DETACH_KEYS.map((key) => bytes.indexOf(key)).filter((index) => index >= 0));
      terminal.stdin.write(bytes.subarray(0, at), () => {
        if (at < bytes.length) detach.abort();
        done();
      });
    },
  });
  try {
    await joinCommand({ ...terminal, stdin: keys }, true);
  } catch (error) {
    if (!detach.signal.aborted) throw error;
  } finally {
    if (process.stdout.isTTY) process.stdout.write(RESET);
  }
  if (detach.signal.aborted) output.note(`Detached. \`slipway attach ${launch.id}\` joins it again.`);
  return detach.signal.aborted;
}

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
