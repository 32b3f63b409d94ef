import type { Duplex } from 'node:stream';

/** Much larger than a request with its environment. There is a limit because the peer may be untrusted. */
const MAX_LINE_BYTES = 8 * 1024 * 1024;
const NEWLINE = 10;

/** Writes a message as one line of JSON. Like `stream.write`, returns false if the caller should wait for `drain`. */
export function send(stream: Duplex, message: object): boolean {
  return stream.write(`${JSON.stringify(message)}\n`);
}

/**
 * Calls `handle` with each line of JSON that arrives. The stream is destroyed on a stream error, on a line that is too
 * long or not a JSON object, and if `handle` throws. So callers need only listen for `close`.
 */
export function receive(stream: Duplex, handle: (message: object) => void, maxLineBytes = MAX_LINE_BYTES): void {
  let chunks: Buffer[] = [];
  let size = 0;
  stream.on('error', () => stream.destroy());
  stream.on('data', (chunk: Buffer) => {
    try {
      for (let from = 0; from < chunk.length;) {
        const end = chunk.indexOf(NEWLINE, from);
        const piece = chunk.subarray(from, end < 0 ? undefined : end);
        chunks.push(piece);
        if ((size += piece.length) > maxLineBytes) throw new Error('The line is too long.');
        if (end < 0) return;
        const line = Buffer.concat(chunks).toString();
        [chunks, size, from] = [[], 0, end + 1];
        if (line === '') continue;
        const message: unknown = JSON.parse(line);
        if (typeof message !== 'object' || message === null) throw new Error('The line is not a JSON object.');
        handle(message);
      }
    } catch {
      stream.destroy();
    }
  });
}
