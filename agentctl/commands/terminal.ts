import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { constants as system } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type * as NodePty from '@lydell/node-pty';
import type { CommandExit, Size } from '../../contract/frames.ts';
import { errorCode } from '../../system/files.ts';
import { identify } from '../../system/process-table.ts';
import type { CommandSpec } from '../protocol.ts';
import type { Emit, Running } from './running.ts';

const RETRY_MS = 20;

/** Starts a command as the leader of a terminal of its own. */
export function startInTerminal(
  { argv: [program = '', ...args], cwd, env }: Pick<CommandSpec, 'argv' | 'cwd' | 'env'>,
  { columns, rows }: Size,
  emit: Emit,
): Running {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- native code, which most launches never need
  const { spawn } = require('@lydell/node-pty') as typeof NodePty;
  const terminal = spawn(program, args, { cwd, env, cols: columns, rows });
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
    resize(size) {
      if (isOpen) terminal.resize(size.columns, size.rows);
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
