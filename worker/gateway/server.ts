import { readFile } from 'node:fs/promises';
import { createServer, ServerResponse, type IncomingMessage } from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { WebSocketServer } from 'ws';
import { invalidConfig } from '../../contract/config.ts';
import { messageOf, toFailure } from '../../contract/failure.ts';
import { LIMITS } from '../../contract/request.ts';
import type { Host } from '../../host/host.ts';
import { withDiff } from '../../host/operations/diff.ts';
import { resultOf } from '../../host/records/record.ts';
import { requireRun } from '../../host/records/run-state.ts';
import { listen, sendJson } from '../http/listen.ts';
import { admitCaller, noSuchAddress, type Tokens } from './access.ts';
import { serveCodec, type CodecEndpoint } from './codec.ts';
import { serveCommand } from './commands.ts';
import type { Exchange } from './exchange.ts';
import { sendLog } from './log.ts';

const ROUTES: Record<string, (host: Host, exchange: Exchange) => Promise<void>> = {
  log: sendLog,
  diff: (host, { id, query, response, signal }) =>
    withDiff(host, id, { stat: query.get('stat') === 'true', signal }, (diff) =>
      pipeline(diff, response.writeHead(200, { 'content-type': 'text/x-diff' })),
    ),
  async result(host, { id, query, response }) {
    const record = await host.records.require(id);
    sendJson(response, 200, resultOf(record, requireRun(record, query.get('runId') ?? '')));
  },
};

/** Serves what is too big for workflow history, and commands and terminals, to callers that have a token. */
export async function startGateway(host: Host, tokens: Tokens, codec: CodecEndpoint | undefined) {
  const { gateway: settings } = host.config;
  const sockets = new WebSocketServer({ noServer: true, maxPayload: LIMITS.fileBytes });
  const server = settings.tls ? await createTlsServer(host, settings.tls) : createServer();
  server.on('request', (request: IncomingMessage, response: ServerResponse) => {
    const isCodec = request.url?.startsWith('/codec/');
    (isCodec ? serveCodec(codec, request, response) : serve(host, tokens, request, response)).catch(
      (error: unknown) => {
        refuse(response, error);
      },
    );
  });
  server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    const upgrade = async () => {
      const { id, route } = await admitCaller(host, tokens, request);
      if (id === undefined || route !== 'exec') throw noSuchAddress();
      sockets.handleUpgrade(request, socket, head, (caller) => void serveCommand(host, id, caller));
    };
    socket.on('error', () => socket.destroy());
    upgrade().catch((error: unknown) => {
      const response = new ServerResponse(request).on('finish', () => socket.end());
      response.assignSocket(socket);
      refuse(response, error);
    });
  });
  const port = await listen(server, host, 'gateway', settings);
  // Every address: a certificate is for the host's name.
  const name = ['0.0.0.0', '::'].includes(settings.host) ? host.hostName : settings.host;
  return {
    url: settings.url ?? `${settings.tls ? 'https' : 'http'}://${name.includes(':') ? `[${name}]` : name}:${port}`,
    close() {
      server.close().closeAllConnections();
      for (const caller of sockets.clients) caller.terminate();
    },
  };
}

async function serve(host: Host, tokens: Tokens, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { id, route: name, query } = await admitCaller(host, tokens, request);
  if (name === '/host') {
    sendJson(response, 200, { host: host.hostName, hostId: host.hostId });
    return;
  }
  const route = Object.hasOwn(ROUTES, name) ? ROUTES[name] : undefined;
  if (id === undefined || !route || request.method !== 'GET') throw noSuchAddress();

  const gone = new AbortController();
  response.on('close', () => {
    gone.abort();
  });
  await route(host, { id, query, response, signal: gone.signal });
}

function refuse(response: ServerResponse, error: unknown): void {
  const failure = toFailure(error);
  const status = { AUTH_FAILED: 401, LAUNCH_NOT_FOUND: 404, INVALID_REQUEST: 400 }[failure.code as string];
  // A stream that just ended would be taken for the whole of it.
  if (response.headersSent) response.destroy();
  else sendJson(response, status ?? 500, { failure });
}

async function createTlsServer({ home }: Host, { certFile, keyFile }: { certFile: string; keyFile: string }) {
  try {
    return https.createServer({ cert: await readFile(certFile), key: await readFile(keyFile) });
  } catch (error) {
    throw invalidConfig(home.config, `gateway.tls cannot be used: ${messageOf(error)}`);
  }
}
