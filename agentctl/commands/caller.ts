import type { Socket } from 'node:net';
import type { Input, Reply } from '../../contract/frames.ts';
import { send } from '../../system/messages.ts';
import type { Running } from './running-command.ts';

/** A caller waits for `taken` long before this. */
const MOST_UNTAKEN_BYTES = 8 * 1024 * 1024;

/** Returns whether the caller has room for more. */
export function reply(socket: Socket, frame: Reply): boolean {
  return !socket.writable || send(socket, frame);
}

export function outputFrame(stream: 'stdout' | 'stderr', bytes: Buffer): Reply {
  const encoded = bytes.toString('base64');
  return stream === 'stdout' ? { stdout: encoded } : { stderr: encoded };
}

/** Passes a caller's frames on to a process. The socket is never paused, so that a hang-up is always seen. */
export function inputTo(running: Running, socket: Socket): (message: object) => void {
  let untaken = 0;
  return (message) => {
    const input = message as Input;
    if ('size' in input) running.resize(input.size);
    else if ('end' in input) running.endInput();
    else {
      const bytes = Buffer.from(input.stdin, 'base64');
      if ((untaken += bytes.length) > MOST_UNTAKEN_BYTES) throw new Error('The caller does not wait.');
      void running.write(bytes).then(() => {
        untaken -= bytes.length;
        reply(socket, { taken: true });
      });
    }
  };
}
