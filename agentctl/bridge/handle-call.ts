import { once } from 'node:events';
import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { json } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { messageOf } from '../../contract/failure.ts';
import { errorCode } from '../../system/files.ts';
import type { Environment } from '../../system/home.ts';
import type { Command, Machine } from '../../system/machine.ts';
import { send } from '../../system/messages.ts';
import { BRIDGE, type BridgeRange, type BridgeReply } from '../protocol.ts';

/**
 * Handles one HTTP/2 request, which is a call of a `Machine` method. Settles only when the method has finished, even if
 * the caller has disconnected.
 */
export async function handleCall(
  machine: Machine,
  stream: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
): Promise<void> {
  const disconnected = new AbortController();
  const { signal } = disconnected;
  stream.on('error', () => undefined).on('close', disconnected.abort.bind(disconnected));
  const reply = (message: BridgeReply) => {
    if (stream.destroyed || stream.closed) return;
    if (!stream.headersSent) stream.respond();
    send(stream, message);
  };
  const method = String(headers[':path']).slice(1);
  // `download`, `reachAgentctl` and `upload` use the body for raw bytes, so their arguments come in a header.
  const headerArguments = (): unknown => JSON.parse(decodeURIComponent(String(headers[BRIDGE.arguments])));

  try {
    if (method === 'download') {
      const [path, { start, most, waits }] = headerArguments() as [string, BridgeRange];
      const { size, bytes } = await machine.download(path, { start, maxBytes: most, waitForGrowth: waits, signal });
      stream.resume().respond({ [BRIDGE.size]: size });
      await pipeline(bytes, stream).catch(() => stream.destroy());
      return;
    }
    if (method === 'reachAgentctl') {
      const socket = await machine.connectToAgentctl(...(headerArguments() as [string, Environment]));
      try {
        stream.respond({ [BRIDGE.size]: 0 });
        socket.on('error', () => stream.destroy()).pipe(stream);
        await once(stream.on('end', () => socket.destroy()).pipe(socket), 'close', { signal });
      } catch {
        socket.destroy();
      }
      return;
    }
    if (method === 'upload') {
      const [path, size] = headerArguments() as [string, number];
      await machine.upload(path, { size, bytes: stream.iterator({ destroyOnReturn: false }) });
      reply({ done: null });
    } else {
      const args = (await json(stream.iterator({ destroyOnReturn: false }))) as unknown[];
      const onOutput = (output: string) => {
        reply({ output });
      };
      if (method === 'run') args[0] = { ...(args[0] as Command), signal, ...(args[1] === true && { onOutput }) };
      const call = machine[method as keyof Machine].bind(machine) as (...args: unknown[]) => Promise<unknown>;
      reply({ done: (await call(...args)) ?? null });
    }
  } catch (error) {
    reply({ error: messageOf(error), code: errorCode(error) });
  }
  stream.resume().end();
}
