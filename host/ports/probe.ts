import { once } from 'node:events';
import { createServer } from 'node:net';
import { errorCode } from '../../system/files.ts';
import type { Machine } from '../../system/machine.ts';

export const PORTS_PER_LAUNCH = 10;

/** A server for `localhost` may listen on either. */
const LOOPBACK = ['127.0.0.1', '::1'];

/** `firstFreeBlock`, for `node -e`. The candidates are its arguments. */
const PROBE = `
const isFree = (port, host) => new Promise((resolve) => {
  const server = require('net').createServer().on('error', ({ code }) => resolve(code !== 'EADDRINUSE'));
  server.listen(port, host, () => server.close(() => resolve(true)));
});
(async () => {
  for (const first of process.argv.slice(1).map(Number)) {
    const ports = Array.from({ length: ${PORTS_PER_LAUNCH} }, (_, at) => first + at);
    const answers = await Promise.all(ports.flatMap((port) => ${JSON.stringify(LOOPBACK)}.map((host) => isFree(port, host))));
    if (answers.every(Boolean)) return console.log(String(first));
  }
})();`;

/** The first of these ports that is free, together with the nine after it. */
export async function firstFreeBlock(candidates: number[]): Promise<number | undefined> {
  for (const first of candidates) {
    const ports = Array.from({ length: PORTS_PER_LAUNCH }, (_, at) => first + at);
    const answers = await Promise.all(ports.flatMap((port) => LOOPBACK.map((host) => isFree(port, host))));
    if (answers.every(Boolean)) return first;
  }
  return undefined;
}

/** The same on another machine. */
export async function firstFreeBlockOn(machine: Machine, candidates: number[], signal: AbortSignal) {
  const argv = ['node', '-e', PROBE, ...candidates.map(String)] as const;
  const { stdout } = await machine.run({ argv, env: { PATH: (await machine.env()).PATH }, signal });
  return candidates.find((port) => String(port) === stdout.trim());
}

/** Any other error means that the machine lacks the address. */
async function isFree(port: number, host: string): Promise<boolean> {
  const server = createServer((socket) => socket.destroy());
  try {
    await once(server.listen(port, host), 'listening');
    await once(server.close(), 'close');
    return true;
  } catch (error) {
    return errorCode(error) !== 'EADDRINUSE';
  }
}
