import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import { createWebSocketStream, type WebSocket } from 'ws';
import { invalidRequest, toFailure } from '../../contract/failure.ts';
import type { Reply } from '../../contract/frames.ts';
import { parseCommandCall } from '../../contract/terminal.ts';
import { WorkerShutdownError } from '../../host/runtime/jobs.ts';
import { withCommand, type CommandDependencies } from '../../host/terminals/command.ts';

/** Pings keep proxies from closing an idle terminal, and reveal a caller that has disconnected. */
const PING_MS = 15_000;

/** Serves `exec` and `shell`. The first message is the call. The rest is relayed between the caller and agentctl. */
export async function serveCommand(host: CommandDependencies, id: string, socket: WebSocket): Promise<void> {
  const disconnected = new AbortController();
  const ping = setInterval(() => {
    socket.ping();
  }, PING_MS);
  socket
    .on('error', () => undefined)
    .on('close', () => {
      clearInterval(ping);
      disconnected.abort();
    });
  const relay = async (stream: Duplex) => {
    const caller = createWebSocketStream(socket).on('error', () => undefined);
    stream.on('error', () => caller.destroy()).pipe(caller);
    caller.pipe(stream, { end: false });
    // Wait for the caller to close the socket: only then has it received all of the output.
    await once(socket, 'close');
  };
  try {
    const [first] = (await once(socket, 'message', { signal: disconnected.signal })) as [Buffer];
    await withCommand(host, id, parseCommandCall(decode(first)), disconnected.signal, relay);
  } catch (error) {
    if (!(error instanceof WorkerShutdownError))
      socket.send(`\n${JSON.stringify({ failure: toFailure(error, 'EXEC_FAILED') } satisfies Reply)}\n`);
    socket.close();
  }
}

function decode(message: Buffer): unknown {
  try {
    return JSON.parse(message.toString());
  } catch {
    throw invalidRequest('call', 'is not JSON.');
  }
}
