import { connect, type ClientHttp2Stream, type OutgoingHttpHeaders } from 'node:http2';
import type { Duplex } from 'node:stream';
import { BRIDGE, type Hello } from '../../agentctl/protocol.ts';

export type Connection = ReturnType<typeof openConnection>;

/** The error with which every open call fails when its connection closes. */
export class ConnectionClosedError extends Error {}

const IDLE_MS = 5000;

/**
 * Opens an HTTP/2 session to a bridge over one stream, for any number of concurrent calls. Flow control is per call, so
 * a slow reader delays no other call. The connection closes when it has had no calls, or has received nothing, for a
 * while. `onIdle` is called if it closes for a lack of calls.
 */
export function openConnection(stream: Duplex, hello: Hello, onIdle: () => void) {
  const session = connect('http://bridge', { ...BRIDGE.http2, createConnection: () => stream });
  let openCalls = 0;
  const close = () => {
    clearInterval(pingTimer);
    clearTimeout(idleTimer);
    clearTimeout(silenceTimer);
    session.destroy(new ConnectionClosedError('The connection to the executor dropped.'));
    stream.destroy();
  };
  const pingTimer = setInterval(() => session.destroyed || session.ping(() => undefined), BRIDGE.silenceMs / 3);
  const silenceTimer = setTimeout(close, BRIDGE.silenceMs);
  const idleTimer = setTimeout(() => {
    if (openCalls > 0) return;
    close();
    onIdle();
  }, IDLE_MS);
  session.on('error', close).on('close', close);
  session.setLocalWindowSize(BRIDGE.sessionWindow);
  stream
    .on('data', () => silenceTimer.refresh())
    .prependListener('end', close)
    .prependListener('close', close)
    .resume();

  return {
    ...hello,
    close,
    isOpen: () => !session.destroyed && !session.closed,
    request(method: string, headers: OutgoingHttpHeaders = {}): ClientHttp2Stream {
      const call = session.request({ ':method': 'POST', ':path': `/${method}`, ...headers });
      openCalls++;
      return call.on('error', () => undefined).on('close', () => --openCalls === 0 && idleTimer.refresh());
    },
  };
}
