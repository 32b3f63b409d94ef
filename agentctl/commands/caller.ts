import type { Socket } from 'node:net';
import type { Input, Reply } from '../../contract/frames.ts';
import { send } from '../../system/messages.ts';
import type { RunningCommand } from './running-command.ts';

/**
 * The limit for input that has not been acknowledged with `taken`. A well-behaved caller waits long before it gets
 * here.
 */
const MAX_UNACKNOWLEDGED_BYTES = 8 * 1024 * 1024;

/**
 * Sends a frame to the caller. Returns false if the socket's buffer is full, and the sender should wait for `drain`.
 */
export function reply(socket: Socket, frame: Reply): boolean {
  return !socket.writable || send(socket, frame);
}

export function outputFrame(stream: 'stdout' | 'stderr', bytes: Buffer): Reply {
  const encoded = bytes.toString('base64');
  return stream === 'stdout' ? { stdout: encoded } : { stderr: encoded };
}

/**
 * Returns a handler that passes a caller's frames to a process. The socket is never paused, so that a disconnect is
 * always noticed.
 */
export function forwardInput(running: RunningCommand, socket: Socket): (message: object) => void {
  let unacknowledged = 0;
  return (message) => {
    const input = message as Input;
    if ('size' in input) running.resize(input.size);
    else if ('end' in input) running.endInput();
    else {
      const bytes = Buffer.from(input.stdin, 'base64');
      if ((unacknowledged += bytes.length) > MAX_UNACKNOWLEDGED_BYTES)
        throw new Error('The caller sent too much input without waiting for `taken`.');
      void running.write(bytes).then(() => {
        unacknowledged -= bytes.length;
        reply(socket, { taken: true });
      });
    }
  };
}
