// The forwarder runs on the launch's machine, where programs need a TCP port as their proxy. It only passes connections
// on, so the launch gains nothing by tampering with it. Its arguments are `PORT [SOCKET]`.
import { existsSync, readdirSync, writeSync } from 'node:fs';
import { connect, createServer, type AddressInfo } from 'node:net';
import { Duplex } from 'node:stream';
import { FORWARDER_READY } from '../protocol.ts';
import { splice } from '../splice.ts';

/** bubblewrap's init, the two shells of the sandbox's start script, and this process. */
const PROCESSES_WHEN_IDLE = 4;
const IDLE_CHECK_MS = 5000;
/** A forwarder whose proxy has died must free the port. The proxy pings more often than this. */
const MAX_SILENCE_MS = 60_000;

/** In a sandbox. Exits, and so ends the sandbox, if a killed worker has left it with no proxy and nothing to do. */
function overSocket(path: string): () => Duplex {
  setInterval(() => {
    const processes = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
    if (processes.length <= PROCESSES_WHEN_IDLE && !existsSync(path)) process.exit();
  }, IDLE_CHECK_MS);
  return () => connect({ path, allowHalfOpen: true });
}

/** In a container. Each connection is an HTTP/2 stream over stdin and stdout. */
async function overStdio(): Promise<() => Duplex> {
  const http2 = await import('node:http2');
  const exit = () => process.exit();
  const silence = setTimeout(exit, MAX_SILENCE_MS);
  const stdio = Duplex.from({ readable: process.stdin, writable: process.stdout }).on('error', exit);
  const session = http2.connect('http://proxy', { createConnection: () => stdio });
  session.on('error', exit).on('close', exit);
  session.on('ping', () => silence.refresh());
  process.stdin.on('end', exit);
  return () => session.request({ ':method': 'POST' });
}

const [port, socket] = process.argv.slice(process.execArgv.includes('-e') ? 1 : 2);
const server = createServer({ allowHalfOpen: true, noDelay: true }).listen(Number(port), '127.0.0.1', () => {
  writeSync(1, `${FORWARDER_READY}${(server.address() as AddressInfo).port}\n`);
  const opener = socket === undefined ? overStdio() : Promise.resolve(overSocket(socket));
  server.on('connection', (client) => {
    client.on('error', () => undefined);
    void opener.then((open) => {
      splice(client, open());
    });
  });
});
