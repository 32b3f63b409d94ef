import type { Duplex } from 'node:stream';

/** Well above a request with its environment. The other end may be in a stranger's hands. */
const LONGEST_LINE = 8 * 1024 * 1024;
const NEWLINE = 10;

/** Messages are lines of JSON. Returns whether the stream has room for more. */
export function send(stream: Duplex, message: object): boolean {
  return stream.write(`${JSON.stringify(message)}\n`);
}

/** A line that is no message ends the stream, and so does an error: the stream's `close` tells of both. */
export function receive(stream: Duplex, handle: (message: object) => void, longest = LONGEST_LINE): void {
  let pieces: Buffer[] = [];
  let size = 0;
  stream.on('error', () => stream.destroy());
  stream.on('data', (chunk: Buffer) => {
    try {
      for (let from = 0; from < chunk.length;) {
        const end = chunk.indexOf(NEWLINE, from);
        const piece = chunk.subarray(from, end < 0 ? undefined : end);
        pieces.push(piece);
        if ((size += piece.length) > longest) throw new Error('The line is too long.');
        if (end < 0) return;
        const line = Buffer.concat(pieces).toString();
        [pieces, size, from] = [[], 0, end + 1];
        if (line === '') continue;
        const message: unknown = JSON.parse(line);
        if (typeof message !== 'object' || message === null) throw new Error('That is no message.');
        handle(message);
      }
    } catch {
      stream.destroy();
    }
  });
}
