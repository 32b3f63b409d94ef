import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { basename, dirname } from 'node:path';
import { Duplex, type Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { lastLines, shellWord } from '../../contract/text.ts';
import { FORWARDER_READY, type Entrance, type ShellEntrance, type SocketEntrance } from '../protocol.ts';

type Accept = (connection: Duplex) => void;

const START_TIMEOUT_MS = 60_000;
const MAX_RESTART_DELAY_MS = 5000;
const PING_INTERVAL_MS = 15_000;
const MAX_START_OUTPUT = 4096;

/** Begins to receive the connections of the launch's machine, until the process exits. Returns the forwarder's port. */
export function openEntrance(entrance: Entrance, accept: Accept): Promise<number> {
  return 'socket' in entrance ? listenOnSocket(entrance, accept) : keepForwarder(entrance, accept);
}

async function listenOnSocket({ socket, port }: SocketEntrance, accept: Accept): Promise<number> {
  // The whole path may be too long for a socket's address.
  process.chdir(dirname(socket));
  const name = basename(socket);
  const remove = () => {
    rmSync(name, { force: true });
  };
  remove();
  await once(createServer({ allowHalfOpen: true }, accept).listen({ path: `./${name}` }), 'listening');
  // The sandbox may run as another user. The folder above this one keeps everybody else out.
  chmodSync(name, 0o666);
  process.on('exit', remove);
  return port;
}

/** Starts the forwarder, and starts it again on the same port whenever its stream ends. */
async function keepForwarder(entrance: ShellEntrance, accept: Accept): Promise<number> {
  const first = await startForwarder(entrance, accept).catch((error: unknown) => {
    if (entrance.port === 0) throw error;
    // This proxy replaces one in the middle of a run, which must not fail because its machine is briefly unreachable.
    return { port: entrance.port, ended: Promise.resolve() };
  });
  const restartForever = async () => {
    await first.ended;
    for (let delayMs = 100; ; delayMs = Math.min(2 * delayMs, MAX_RESTART_DELAY_MS)) {
      await sleep(delayMs);
      const startedAt = Date.now();
      const next = await startForwarder({ ...entrance, port: first.port }, accept).catch(() => undefined);
      await next?.ended;
      if (Date.now() - startedAt > START_TIMEOUT_MS) delayMs = 50;
    }
  };
  void restartForever();
  return first.port;
}

async function startForwarder({ argv: [program, ...args], env, path, forwarder, port }: ShellEntrance, accept: Accept) {
  // A sandbox's proxy has no use for this module, which would cost it memory.
  const http2 = await import('node:http2');
  const child = spawn(program, args, { cwd: '/', env });
  const kill = () => void child.kill('SIGKILL');
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => (stderr = (stderr + text).slice(-MAX_START_OUTPUT)));
  child.on('error', (error) => (stderr = error.message)).stdin.on('error', kill);
  const ended = new Promise((resolve) => child.on('close', resolve)).then(() => process.off('exit', kill));
  process.on('exit', kill);

  // The braces make the shell read the whole script before Node takes over stdin.
  const searchPath = [...path.map(shellWord), '"$PATH"'].join(':');
  child.stdin.write(`{ export PATH=${searchPath}; exec node -e ${shellWord(forwarder)} ${port}; }\n`);
  const deadline = setTimeout(kill, START_TIMEOUT_MS);
  const boundPort = await Promise.race([readPort(child.stdout), ended.then(() => undefined)]);
  clearTimeout(deadline);
  if (!boundPort) {
    kill();
    throw new Error(`The forwarder did not start on the launch's machine: ${lastLines(stderr)}`);
  }

  const stdio = Duplex.from({ readable: child.stdout, writable: child.stdin }).on('error', kill);
  const server = http2.createServer().on('stream', (stream: import('node:http2').ServerHttp2Stream) => {
    stream.on('error', () => undefined);
    // The client may have reset its connection already.
    if (stream.destroyed || stream.closed) return;
    stream.respond();
    accept(stream);
  });
  server.on('session', (session) => {
    // Without traffic, a load balancer may close the stream. Without an answer, the stream is dead.
    let isAnswered = true;
    const timer = setInterval(() => {
      if (!isAnswered || session.destroyed) kill();
      else session.ping((error) => (isAnswered = !error));
      isAnswered = false;
    }, PING_INTERVAL_MS);
    session.on('error', kill).on('close', kill);
    // The session must end while its stream can still be written to. Afterwards, Node fails an internal assertion.
    const end = () => {
      clearInterval(timer);
      session.destroy();
    };
    stdio.prependListener('end', end).prependListener('close', end);
  });
  server.emit('connection', stdio);
  return { port: boundPort, ended };
}

/** Reads the forwarder's first line, and leaves what follows in the stream. Undefined if it prints something else. */
function readPort(stdout: Readable): Promise<number | undefined> {
  let received = Buffer.alloc(0);
  return new Promise((resolve) => {
    stdout.on('data', function onData(chunk: Buffer) {
      received = Buffer.concat([received, chunk]);
      const found = new RegExp(`${FORWARDER_READY}(\\d{1,5})\n`).exec(received.toString('latin1'));
      if (!found && received.length < MAX_START_OUTPUT) return;
      stdout.off('data', onData).pause();
      if (found) stdout.unshift(received.subarray(found.index + found[0].length));
      resolve(found ? Number(found[1]) : undefined);
    });
  });
}
