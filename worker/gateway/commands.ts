import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import { createWebSocketStream, type WebSocket } from 'ws';
import { invalidRequest, toFailure } from '../../contract/failure.ts';
import type { Reply } from '../../contract/frames.ts';
import { parseCommandCall } from '../../contract/terminal.ts';
import type { Host } from '../../host/host.ts';
import { WorkerShutdownError } from '../../host/runtime/jobs.ts';
import { withCommand } from '../../host/terminals/command.ts';

/** Keeps proxies from closing an idle terminal, and shows when a caller has vanished. */
const PING_MS = 15_000;

/** Serves `exec` and `shell`. The first message is the call; all after it passes between the caller and agentctl. */
export async function serveCommand(host: Host, id: string, socket: WebSocket): Promise<void> {
  const gone = new AbortController();
  const ping = setInterval(() => {
    socket.ping();
  }, PING_MS);
  socket
    .on('error', () => undefined)
    .on('close', () => {
      clearInterval(ping);
      gone.abort();
    });
  const relay = async (stream: Duplex) => {
    const caller = createWebSocketStream(socket).on('error', () => undefined);
    stream.on('error', () => caller.destroy()).pipe(caller);
    caller.pipe(stream, { end: false });
    // The caller has all of the output only when it has closed its end.
    await once(socket, 'close');
  };
  try {
    const [first] = (await once(socket, 'message', { signal: gone.signal })) as [Buffer];
    await withCommand(host, id, parseCommandCall(decode(first)), gone.signal, relay);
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
