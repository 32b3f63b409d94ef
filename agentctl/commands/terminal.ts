import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { constants as system } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type * as NodePty from '@lydell/node-pty';
import type { CommandExit, Size } from '../../contract/frames.ts';
import { errorCode } from '../../system/files.ts';
import { identify } from '../../system/process-table.ts';
import { loadPty } from './pty.ts';
import type { OnOutput, Program, RunningCommand } from './running-command.ts';
import { findScript, startUnderScript } from './script-terminal.ts';

const RETRY_MS = 20;

/**
 * Starts a command as the session leader of a new terminal. Uses node-pty, or `script` if node-pty cannot be loaded.
 */
export function startInTerminal(folder: string, spec: Program, size: Size, onOutput: OnOutput): RunningCommand {
  const loaded = loadPty();
  if ('pty' in loaded) return startWithPty(loaded.pty, spec, size, onOutput);
  const script = findScript(spec.env);
  if (script !== undefined) return startUnderScript(script, folder, spec, size, onOutput);
  throw new Error(
    `a terminal needs node-pty or \`script\`, but node-pty does not load on this machine (${loaded.loadError}) and ` +
      '`script` was not found. Install `script`, which is part of util-linux, on the machine or in its image',
  );
}

function startWithPty(
  pty: typeof NodePty,
  { argv, cwd, env }: Program,
  size: Size,
  onOutput: OnOutput,
): RunningCommand {
  const terminal = pty.spawn(argv[0] ?? '', argv.slice(1), { cwd, env, cols: size.columns, rows: size.rows });
  const { pid, fd, ptsName } = terminal as NodePty.IPty & { fd: number; ptsName: string };
  // Keep the terminal's slave side open. Otherwise the terminal hangs up when its last process exits, and Node drops
  // the output that it has not read yet.
  const slave = openSync(ptsName, constants.O_RDWR | constants.O_NOCTTY);
  let isOpen = true;
  let lastWrite = Promise.resolve();
  let exitPoll: NodeJS.Timeout | undefined;
  terminal.onData((text) => {
    onOutput('stdout', Buffer.from(text));
  });

  /**
   * Writes to the descriptor directly, because node-pty's `write` blocks all of agentctl while the terminal's buffer is
   * full.
   */
  async function writeAll(bytes: Buffer): Promise<void> {
    for (let sent = 0; sent < bytes.length && isOpen;) {
      try {
        sent += writeSync(fd, bytes, sent);
      } catch (error) {
        if (errorCode(error) !== 'EAGAIN') return;
        await sleep(RETRY_MS);
      }
    }
  }

  function setPaused(isPaused: boolean): void {
    clearInterval(exitPoll);
    terminal[isPaused ? 'pause' : 'resume']();
    // Resume as soon as the process has exited: the terminal closes soon afterwards, and unread output would be lost.
    const resumeIfExited = () => {
      if (!identify(pid)) setPaused(false);
    };
    if (isPaused) exitPoll = setInterval(resumeIfExited, RETRY_MS);
  }

  return {
    pid,
    write: (bytes) => (lastWrite = lastWrite.then(() => writeAll(bytes))),
    endInput: () => void (lastWrite = lastWrite.then(() => writeAll(Buffer.from('\x04')))),
    resize({ columns, rows }) {
      if (isOpen) terminal.resize(columns, rows);
    },
    setPaused,
    exited: new Promise<CommandExit>((resolve) => {
      terminal.onExit(({ exitCode, signal }) => {
        isOpen = false;
        clearInterval(exitPoll);
        closeSync(slave);
        const [name] = Object.entries(system.signals).find(([, number]) => number === signal) ?? [];
        resolve(name === undefined ? { exitCode } : { signal: name });
      });
    }),
  };
}
