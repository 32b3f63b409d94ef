import { createHash, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { LaunchFailure, messageOf, toFailure } from '../../contract/failure.ts';
import { parseId } from '../../contract/parse-request.ts';
import type { Host } from '../../host/host.ts';
import { withDiff } from '../../host/operations/diff.ts';
import { resultOf } from '../../host/records/record.ts';
import { runIn } from '../../host/runs/run.ts';
import { sendLog } from './log.ts';

export interface Exchange {
  id: string;
  query: URLSearchParams;
  response: ServerResponse;
  /** Aborts when the caller has gone. */
  signal: AbortSignal;
}

const ROUTES: Record<string, (host: Host, exchange: Exchange) => Promise<void>> = {
  log: sendLog,
  diff: (host, { id, query, response, signal }) =>
    withDiff(host, id, { stat: query.get('stat') === 'true', signal }, (diff) =>
      pipeline(diff, response.writeHead(200, { 'content-type': 'text/x-diff' })),
    ),
  async result(host, { id, query, response }) {
    const record = await host.records.require(id);
    sendJson(response, 200, resultOf(record, runIn(record, query.get('runId') ?? '')));
  },
};

/** Serves what is too big for workflow history, to callers that have the token. */
export async function startGateway(host: Host, token: string) {
  const server = createServer((request, response) => {
    serve(host, token, request, response).catch((error: unknown) => {
      const failure = toFailure(error);
      const status = { AUTH_FAILED: 401, LAUNCH_NOT_FOUND: 404, INVALID_REQUEST: 400 }[failure.code as string];
      // A stream that just ended would be taken for the whole of it.
      if (response.headersSent) response.destroy();
      else sendJson(response, status ?? 500, { failure });
    });
  });
  const { host: address, port } = host.config.gateway;
  try {
    await once(server.listen(port, address), 'listening');
  } catch (error) {
    throw new LaunchFailure('WORKER_FAILED', `The gateway cannot listen: ${messageOf(error)}.`, {
      hint: `Change \`gateway\` in ${host.home.config}.`,
    });
  }
  const reachable = { '0.0.0.0': '127.0.0.1', '::': '::1' }[address] ?? address;
  return {
    url: `http://${reachable.includes(':') ? `[${reachable}]` : reachable}:${(server.address() as AddressInfo).port}`,
    close() {
      server.close().closeAllConnections();
    },
  };
}

async function serve(host: Host, token: string, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const digest = (text: string) => createHash('sha256').update(text).digest();
  if (!timingSafeEqual(digest(request.headers.authorization ?? ''), digest(`Bearer ${token}`))) {
    throw new LaunchFailure('AUTH_FAILED', "The worker's gateway refused the token.", {
      hint: "Set SLIPWAY_GATEWAY_TOKEN to the worker's, or to the file gateway-token in its SLIPWAY_HOME.",
    });
  }
  const { pathname, searchParams: query } = new URL(request.url ?? '', 'http://gateway');
  if (pathname === '/host') {
    sendJson(response, 200, { host: host.name, hostId: host.id });
    return;
  }
  const [, id, name = ''] = /^\/launches\/([^/]+)\/(\w+)$/.exec(pathname) ?? [];
  const route = Object.hasOwn(ROUTES, name) ? ROUTES[name] : undefined;
  if (!route || request.method !== 'GET')
    throw new LaunchFailure('INVALID_REQUEST', 'The gateway has no such address.');

  const gone = new AbortController();
  response.on('close', () => {
    gone.abort();
  });
  await route(host, { id: parseId(id), query, response, signal: gone.signal });
}

function sendJson(response: ServerResponse, status: number, value: unknown): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(value));
}
