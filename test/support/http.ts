import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterAll } from '@jest/globals';

export interface Received {
  url: string;
  headers: IncomingHttpHeaders;
  body: string;
}

/** A server on loopback that records its requests. It answers "canary", until a test replaces `answer`. */
export async function useServer() {
  const server = createServer(async (request, response) => {
    const received = { url: request.url ?? '', headers: request.headers, body: await text(request) };
    state.received.push(received);
    state.answer(response, received);
  });
  afterAll(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const state = {
    server,
    port,
    host: `127.0.0.1:${port}`,
    url: `http://127.0.0.1:${port}`,
    received: [] as Received[],
    answer: ((response) => response.end('canary')) as (response: ServerResponse, received: Received) => unknown,
  };
  return state;
}

/** Server-sent events with these data. */
export const events = (...data: object[]) => data.map((event) => `data: ${JSON.stringify(event)}\n\n`).join('');
