// agentctl's other half on a remote executor: that machine's `Machine`, served over standard input and output.
import { createServer, type ServerHttp2Stream } from 'node:http2';
import { join } from 'node:path';
import { Duplex } from 'node:stream';
import { endProcesses } from '../../system/end-processes.ts';
import { shortHash } from '../../system/home.ts';
import { localMachine } from '../../system/local-machine.ts';
import { keepHeapSmall } from '../heap.ts';
import { BRIDGE, type Hello } from '../protocol.ts';
import { answer } from './handle-call.ts';

const MARKER = 'SLIPWAY_BRIDGE';
const GRACE_MS = 2000;

/** `folder` is where this program was delivered to. `owner` names the launch. */
export async function serve(root: string, folder: string, owner: string): Promise<void> {
  const mark = shortHash(`${root} ${owner}`);
  const endCommands = () => endProcesses({ marker: `${MARKER}=${mark}` }, GRACE_MS);
  // An earlier bridge may not have noticed yet that its stream is broken.
  await endCommands();

  const local = localMachine(process.env, { sockets: join(root, 'sockets'), agentctl: join(folder, 'agentctl.cjs') });
  const machine: typeof local = {
    ...local,
    run: (command) => local.run({ ...command, env: { ...command.env, [MARKER]: mark } }),
  };
  const hello: Hello = { root, env: process.env };
  process.stdout.write(`\n${BRIDGE.prefix}${JSON.stringify(hello)}\n`);

  keepHeapSmall();
  const calls = new Set<Promise<void>>();
  const leave = () => void Promise.allSettled(calls).then(() => process.exit());
  const server = createServer(BRIDGE.http2).on('stream', (stream: ServerHttp2Stream, headers) => {
    const call = answer(machine, stream, headers).finally(() => calls.delete(call));
    calls.add(call);
  });
  server.on('session', (session) => {
    session.setLocalWindowSize(BRIDGE.sessionWindow);
    const silence = setTimeout(() => void process.stdin.emit('end'), 2 * BRIDGE.silenceMs);
    const hangUp = () => {
      session.destroy();
      leave();
    };
    process.stdin.on('data', () => silence.refresh()).on('end', hangUp);
    session.on('error', hangUp).on('close', hangUp);
  });
  const wire = Duplex.from({ readable: process.stdin, writable: process.stdout });
  server.emit(
    'connection',
    wire.on('error', () => undefined),
  );
}
