import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { constants as system } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type * as NodePty from '@lydell/node-pty';
import type { CommandExit, Size } from '../../contract/frames.ts';
import { errorCode } from '../../system/files.ts';
import { identify } from '../../system/process-table.ts';
import { loadPty } from './pty.ts';
import type { Emit, Program, Running } from './running-command.ts';
import { findScript, startUnderScript } from './script-terminal.ts';

const RETRY_MS = 20;

/** Starts a command as the session leader of a new terminal. Uses node-pty, or `script` if node-pty cannot be loaded. */
export function startInTerminal(folder: string, spec: Program, size: Size, emit: Emit): Running {
  const loaded = loadPty();
  if ('pty' in loaded) return startWithPty(loaded.pty, spec, size, emit);
  const script = findScript(spec.env);
  if (script !== undefined) return startUnderScript(script, folder, spec, size, emit);
  throw new Error(
    `a terminal needs node-pty or \`script\`, but node-pty does not load on this machine (${loaded.loadError}) and ` +
      '`script` was not found. Install `script`, which is part of util-linux, on the machine or in its image',
  );
}

function startWithPty(pty: typeof NodePty, { argv, cwd, env }: Program, size: Size, emit: Emit): Running {
  const terminal = pty.spawn(argv[0] ?? '', argv.slice(1), { cwd, env, cols: size.columns, rows: size.rows });
  const { pid, fd, ptsName } = terminal as NodePty.IPty & { fd: number; ptsName: string };
  // Without this, the last process's exit hangs the terminal up, and Node drops what it has not read yet.
  const otherEnd = openSync(ptsName, constants.O_RDWR | constants.O_NOCTTY);
  let isOpen = true;
  let typing = Promise.resolve();
  let watch: NodeJS.Timeout | undefined;
  terminal.onData((text) => {
    emit('stdout', Buffer.from(text));
  });

  /** node-pty's own write stands still, with all of agentctl, while the terminal's buffer is full. */
  async function type(bytes: Buffer): Promise<void> {
    for (let sent = 0; sent < bytes.length && isOpen;) {
      try {
        sent += writeSync(fd, bytes, sent);
      } catch (error) {
        if (errorCode(error) !== 'EAGAIN') return;
        await sleep(RETRY_MS);
      }
    }
  }

  function hold(isHeld: boolean): void {
    clearInterval(watch);
    terminal[isHeld ? 'pause' : 'resume']();
    // The terminal closes soon after the exit, so its last output cannot wait.
    const releaseAtExit = () => {
      if (!identify(pid)) hold(false);
    };
    if (isHeld) watch = setInterval(releaseAtExit, RETRY_MS);
  }

  return {
    pid,
    write: (bytes) => (typing = typing.then(() => type(bytes))),
    endInput: () => void (typing = typing.then(() => type(Buffer.from('\x04')))),
    resize({ columns, rows }) {
      if (isOpen) terminal.resize(columns, rows);
    },
    hold,
    exited: new Promise<CommandExit>((resolve) => {
      terminal.onExit(({ exitCode, signal }) => {
        isOpen = false;
        clearInterval(watch);
        closeSync(otherEnd);
        const [name] = Object.entries(system.signals).find(([, number]) => number === signal) ?? [];
        resolve(name === undefined ? { exitCode } : { signal: name });
      });
    }),
  };
}
