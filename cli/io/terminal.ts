import { constants } from 'node:os';
import { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Launch, Spawned } from '../../client/index.ts';
import { commandLine } from '../../contract/command-line.ts';
import type { Size } from '../../contract/frames.ts';
import type { Output } from './output.ts';

/** Ctrl-] as a plain byte, in the kitty keyboard protocol, and in xterm's modifyOtherKeys mode. */
const DETACH_KEYS = ['\x1d', '\x1b[93;5u', '\x1b[27;5;93~'];
/**
 * Turns off the terminal modes that the agent may have enabled: extended key reporting, mouse and focus reporting,
 * bracketed paste and the alternate screen. It also shows the cursor and resets colours.
 */
const RESET_TERMINAL = '\x1b[<u\x1b[>4;0m\x1b[?1000;1002;1003;1004;1006;2004;1047l\x1b[?25h\x1b[0m\r\n';

export function hasTerminal(): boolean {
  return process.stdin.isTTY && process.stdout.isTTY;
}

/** Attaches to the agent's terminal until the agent ends or the user detaches. Returns whether the user detached. */
export async function attachTo(launch: Launch, output: Output): Promise<boolean> {
  const detach = new AbortController();
  const terminal = await launch.attach({ size: terminalSize(), signal: detach.signal });
  output.note('Attached. Ctrl-] detaches and leaves the agent running.');
  const keyboardInput = new Writable({
    write(bytes: Buffer, _, done) {
      const detachIndex = Math.min(...DETACH_KEYS.map((key) => bytes.indexOf(key)).filter((index) => index >= 0));
      terminal.stdin.write(bytes.subarray(0, detachIndex), () => {
        if (detachIndex < bytes.length) detach.abort();
        done();
      });
    },
  });
  try {
    await connectStdio({ ...terminal, stdin: keyboardInput }, true);
  } catch (error) {
    if (!detach.signal.aborted) throw error;
  } finally {
    if (process.stdout.isTTY) process.stdout.write(RESET_TERMINAL);
  }
  if (detach.signal.aborted) output.note(`Detached. To attach again, run \`${commandLine('attach', launch.id)}\`.`);
  return detach.signal.aborted;
}

export function terminalSize(): Size {
  const { columns, rows } = process.stdout.isTTY ? process.stdout : process.stderr;
  return { columns: columns || 80, rows: rows || 24 };
}

/**
 * Connects this process's standard streams to a command until the command ends, and sets the exit code as a shell
 * would.
 */
export async function connectStdio(command: Spawned, isTerminal: boolean): Promise<void> {
  const { stdin, stdout, stderr } = process;
  const isRaw = isTerminal && stdin.isTTY;
  const resize = () => {
    command.resize(terminalSize());
  };
  // In raw mode, Ctrl-C is sent to the command's terminal as a byte instead of raising SIGINT in this process.
  if (isRaw) stdin.setRawMode(true);
  if (isTerminal) process.on('SIGWINCH', resize);
  stdin.pipe(command.stdin);
  const outputDone = Promise.all([
    pipeline(command.stdout, stdout, { end: false }),
    pipeline(command.stderr, stderr, { end: false }),
  ]);
  try {
    const { exitCode, signal } = await command.exited;
    process.exitCode = exitCode ?? 128 + constants.signals[signal as NodeJS.Signals];
  } finally {
    await outputDone;
    if (isRaw) stdin.setRawMode(false);
    process.off('SIGWINCH', resize);
    stdin.destroy();
  }
}
