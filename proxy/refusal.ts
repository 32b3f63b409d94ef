import { STATUS_CODES, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { messageOf } from '../contract/failure.ts';

/** An answer of the proxy's own. Any other error is answered with 502. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Answers a request with an error, in a form that the clients of all model APIs show. */
export function refuse(response: ServerResponse, error: unknown): void {
  if (response.headersSent) {
    response.destroy();
    return;
  }
  const { status, body } = describe(error);
  response.writeHead(status, {
    'content-type': 'application/json',
    ...(status < 500 && { 'x-should-retry': 'false' }),
  });
  response.end(body);
}

/** Like `refuse`, for a CONNECT or an upgrade, which have no response object. */
export function refuseOnSocket(socket: Duplex, error: unknown): void {
  const { status, body } = describe(error);
  const head = [`HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}`, `content-length: ${Buffer.byteLength(body)}`];
  socket.resume().end([...head, 'connection: close', '', body].join('\r\n'));
}

function describe(error: unknown) {
  const status = error instanceof Refusal ? error.status : 502;
  const message = `Slipway's proxy: ${messageOf(error)}`;
  return {
    status,
    body: `${JSON.stringify({ type: 'error', error: { type: 'proxy_error', code: status, message } })}\n`,
  };
}
