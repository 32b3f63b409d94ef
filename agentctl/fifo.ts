import { execFileSync } from 'node:child_process';
import { closeSync, constants, openSync, readSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';

const CHUNK_BYTES = 64 * 1024;
/** Allows more bytes than a pipe can hold. The limit lets a drain finish even if a background child keeps printing. */
const MAX_DRAINED_CHUNKS = 32;
const UNBLOCK_INTERVAL_MS = 100;
const END_POLL_MS = 1000;

/**
 * Creates named pipes with `mkfifo`, because Node has no API for that. Node's own "pipes" are sockets, on which `echo
 * >/dev/stderr` fails.
 */
export function makeFifos(paths: string[]): void {
  execFileSync('mkfifo', ['-m', '600', ...paths], { env: { PATH: `/usr/bin:/bin:${process.env.PATH ?? ''}` } });
}

/**
 * Opens a named pipe for reading, and unlinks it. Pass the `writer` descriptor to the child, and then close it in this
 * process.
 */
export function openPipe(path: string, onData: (bytes: Buffer) => void, platform = process.platform) {
  const reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const writer = openSync(path, constants.O_WRONLY);
  rmSync(path);
  const socket = new Socket({ fd: reader, writable: false }).on('data', onData).on('error', () => socket.destroy());
  function drain(): void {
    while (socket.readableLength > 0 && socket.read() !== null);
    for (let chunks = 0; chunks < MAX_DRAINED_CHUNKS && !socket.destroyed; chunks++) {
      const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
      const count = readNow(reader, buffer);
      if (count === 0) socket.destroy();
      if (!count) break;
      onData(buffer.subarray(0, count));
    }
  }
  // On macOS, the event loop is not told when a named pipe's last writer closes it. Only a read shows that.
  if (platform === 'darwin') {
    const endTimer = setInterval(() => {
      if (!socket.isPaused()) drain();
    }, END_POLL_MS);
    socket.on('close', () => {
      clearInterval(endTimer);
    });
  }
  return {
    writer,
    socket,
    /** Passes everything that has been written so far to `onData`, even while the socket is paused. */
    drain,
    closed: new Promise((resolve) => socket.on('close', resolve)),
  };
}

/** The number of bytes read, which is 0 at the end of the pipe. Undefined if it is empty, and still has a writer. */
function readNow(descriptor: number, buffer: Buffer): number | undefined {
  try {
    return readSync(descriptor, buffer);
  } catch {
    return undefined;
  }
}

/** Opens a named pipe for writing. Pass the `reader` descriptor to the child as its stdin. */
export function openInput(path: string) {
  const openWriter = () => openSync(path, constants.O_WRONLY | constants.O_NONBLOCK);
  const reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  // Write errors are ignored, because a command does not have to read its input.
  const socket = new Socket({ fd: openWriter(), readable: false }).on('error', () => socket.destroy());
  // If stdin is a named pipe, opening /dev/stdin blocks until the pipe has a writer, even after the input has ended. So
  // keep opening and closing a writer to unblock such a reader.
  const unblockReaders = setInterval(() => {
    try {
      if (socket.destroyed) closeSync(openWriter());
    } catch {
      // The pipe has no reader any more.
    }
  }, UNBLOCK_INTERVAL_MS);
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
      clearInterval(unblockReaders);
      socket.destroy();
      rmSync(path, { force: true });
    },
  };
}
