import { randomUUID } from 'node:crypto';
import { closeSync, constants, openSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import type { CommandExit } from '../../contract/frames.ts';
import { makeFifos, openPipe } from '../fifo.ts';
import type { CommandSpec } from '../protocol.ts';
import { spawnLeader } from '../spawn.ts';
import type { Emit, Running } from './running.ts';

const STREAMS = ['stdout', 'stderr'] as const;
const NUDGE_MS = 100;

/** Starts a command on three pipes. It is over when it exits, whatever it leaves in the background. */
export function startPiped(folder: string, spec: CommandSpec, emit: Emit): Running {
  const stem = join(folder, randomUUID());
  makeFifos(['stdin', ...STREAMS].map((stream) => `${stem}.${stream}`));
  const input = openInput(`${stem}.stdin`);
  const pipes = STREAMS.map((stream) =>
    openPipe(`${stem}.${stream}`, (bytes) => {
      emit(stream, bytes);
    }),
  );
  const child = spawnLeader(folder, spec, [input.reader, ...pipes.map(({ writer }) => writer)]);
  const exited = new Promise<CommandExit>((resolve, reject) => {
    child.on('error', reject).on('exit', (exitCode, signal) => {
      for (const pipe of pipes) pipe.drain();
      resolve(signal === null ? { exitCode: exitCode ?? 1 } : { signal });
    });
  });
  return {
    pid: child.pid ?? 0,
    write: input.write,
    endInput: input.end,
    resize: () => undefined,
    hold(isHeld) {
      for (const { socket } of pipes) socket[isHeld ? 'pause' : 'resume']();
    },
    exited: exited.finally(input.close),
  };
}

function openInput(path: string) {
  const openWriter = () => openSync(path, constants.O_WRONLY | constants.O_NONBLOCK);
  const reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  // A command need not read its input.
  const socket = new Socket({ fd: openWriter(), readable: false }).on('error', () => socket.destroy());
  // Whoever opens /dev/stdin on a named pipe waits for a writer, also after the input has ended.
  const nudge = setInterval(() => {
    try {
      if (socket.destroyed) closeSync(openWriter());
    } catch {
      // Nobody reads it any more.
    }
  }, NUDGE_MS);
  const write = (bytes: Buffer) =>
    new Promise<void>((resolve) => {
      socket.write(bytes, () => {
        resolve();
      });
    });
  return {
    reader,
    write,
    end: () => void write(Buffer.alloc(0)).then(() => socket.destroy()),
    close: () => {
      clearInterval(nudge);
      socket.destroy();
      rmSync(path, { force: true });
    },
  };
}
