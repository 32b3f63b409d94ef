import { connect, type ClientHttp2Stream, type OutgoingHttpHeaders } from 'node:http2';
import type { Duplex } from 'node:stream';
import { BRIDGE, type Hello } from '../../agentctl/protocol.ts';

export type Connection = ReturnType<typeof openConnection>;

/** What each call on a wire ends with, when the wire does. */
export class ConnectionClosedError extends Error {}

const IDLE_MS = 5000;

/**
 * One stream to a bridge, with any number of calls on it at once. HTTP/2 keeps them apart, and holds back only the one
 * whose reader is slow. It closes by itself when it has been idle, or silent, for a while.
 */
export function openConnection(stream: Duplex, hello: Hello) {
  const session = connect('http://bridge', { ...BRIDGE.http2, createConnection: () => stream });
  let calls = 0;
  const close = () => {
    clearInterval(ping);
    clearTimeout(idle);
    clearTimeout(silence);
    session.destroy(new ConnectionClosedError('The stream to the executor broke.'));
    stream.destroy();
  };
  const ping = setInterval(() => session.destroyed || session.ping(() => undefined), BRIDGE.silenceMs / 3);
  const silence = setTimeout(close, BRIDGE.silenceMs);
  const idle = setTimeout(() => {
    if (calls === 0) close();
  }, IDLE_MS);
  session.on('error', close).on('close', close);
  session.setLocalWindowSize(BRIDGE.sessionWindow);
  stream
    .on('data', () => silence.refresh())
    .prependListener('end', close)
    .prependListener('close', close)
    .resume();

  return {
    ...hello,
    close,
    isOpen: () => !session.destroyed && !session.closed,
    request(method: string, headers: OutgoingHttpHeaders = {}): ClientHttp2Stream {
      const call = session.request({ ':method': 'POST', ':path': `/${method}`, ...headers });
      calls++;
      return call.on('error', () => undefined).on('close', () => --calls === 0 && idle.refresh());
    },
  };
}
