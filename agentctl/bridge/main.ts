// The bridge runs on a remote machine and serves that machine's `Machine` interface, with the same code that the worker
// uses for its own host. It speaks HTTP/2 over stdin and stdout, which are the executor's only stream, so that each
// call and each terminal has its own flow control.
//
// It is a separate bundle from agentctl. Git starts agentctl for every credential, and a smaller bundle starts faster.
import { createServer, type ServerHttp2Stream } from 'node:http2';
import { join } from 'node:path';
import { Duplex } from 'node:stream';
import { endProcesses } from '../../system/end-processes.ts';
import { shortHash } from '../../system/home.ts';
import { localMachine } from '../../system/local-machine.ts';
import { keepHeapSmall } from '../../system/heap.ts';
import { BRIDGE, type Hello } from '../protocol.ts';
import { handleCall } from './handle-call.ts';

const MARKER = 'SLIPWAY_BRIDGE';
const GRACE_MS = 2000;

/**
 * `root` is Slipway's folder on this machine, `folder` is where this bundle was uploaded to, and `owner` identifies the
 * launch.
 */
export async function serve(root: string, folder: string, owner: string): Promise<void> {
  const markerValue = shortHash(`${root} ${owner}`);
  const endCommands = () => endProcesses({ marker: `${MARKER}=${markerValue}` }, GRACE_MS);
  // Kill the commands of an earlier bridge for this launch, which may not have noticed yet that its connection is
  // broken.
  await endCommands();

  const local = localMachine(process.env, { sockets: join(root, 'sockets'), agentctl: join(folder, 'agentctl.cjs') });
  const machine: typeof local = {
    ...local,
    run: (command) => local.run({ ...command, env: { ...command.env, [MARKER]: markerValue } }),
  };
  const hello: Hello = { root, env: process.env };
  process.stdout.write(`\n${BRIDGE.prefix}${JSON.stringify(hello)}\n`);

  keepHeapSmall();
  const calls = new Set<Promise<void>>();
  const exitWhenIdle = () => void Promise.allSettled(calls).then(() => process.exit());
  const server = createServer(BRIDGE.http2).on('stream', (stream: ServerHttp2Stream, headers) => {
    const call = handleCall(machine, stream, headers).finally(() => calls.delete(call));
    calls.add(call);
  });
  server.on('session', (session) => {
    session.setLocalWindowSize(BRIDGE.sessionWindow);
    const idleTimer = setTimeout(() => void process.stdin.emit('end'), 2 * BRIDGE.silenceMs);
    const hangUp = () => {
      session.destroy();
      exitWhenIdle();
    };
    process.stdin.on('data', () => idleTimer.refresh()).on('end', hangUp);
    session.on('error', hangUp).on('close', hangUp);
  });
  const connection = Duplex.from({ readable: process.stdin, writable: process.stdout });
  server.emit(
    'connection',
    connection.on('error', () => undefined),
  );
}
