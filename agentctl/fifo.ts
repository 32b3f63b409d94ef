import { execFileSync } from 'node:child_process';
import { closeSync, constants, openSync, readSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';

const CHUNK_BYTES = 64 * 1024;
/** More than a pipe holds, so that a drain ends even while a background child goes on printing. */
const MOST_DRAINED_CHUNKS = 32;
const NUDGE_MS = 100;

/** Makes named pipes, which Node cannot. Its own "pipes" are sockets, on which `echo >/dev/stderr` fails. */
export function makeFifos(paths: string[]): void {
  execFileSync('mkfifo', ['-m', '600', ...paths], { env: { PATH: `/usr/bin:/bin:${process.env.PATH ?? ''}` } });
}

/** Reads a named pipe, whose name then goes. `writer` is for the child, and is to be closed here once that has it. */
export function openPipe(path: string, accept: (bytes: Buffer) => void) {
  const reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const writer = openSync(path, constants.O_WRONLY);
  rmSync(path);
  const socket = new Socket({ fd: reader, writable: false }).on('data', accept).on('error', () => socket.destroy());
  return {
    writer,
    socket,
    /** Passes on all that has been written so far, even while the socket is paused. */
    drain() {
      while (socket.readableLength > 0 && socket.read() !== null);
      for (let chunks = 0; chunks < MOST_DRAINED_CHUNKS && !socket.destroyed; chunks++) {
        const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
        const count = readNow(reader, buffer);
        if (count === 0) break;
        accept(buffer.subarray(0, count));
      }
    },
    closed: new Promise((resolve) => socket.on('close', resolve)),
  };
}

function readNow(descriptor: number, buffer: Buffer): number {
  try {
    return readSync(descriptor, buffer);
  } catch {
    // EAGAIN: the pipe is empty, and someone still holds it open.
    return 0;
  }
}

/** Writes to a named pipe. `reader` is for the child. */
export function openInput(path: string) {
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
