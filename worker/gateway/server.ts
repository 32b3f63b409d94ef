import { readFile } from 'node:fs/promises';
import { createServer, ServerResponse, type IncomingMessage } from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { WebSocketServer } from 'ws';
import { invalidConfig } from '../../contract/config.ts';
import { messageOf, toFailure } from '../../contract/failure.ts';
import { LIMITS } from '../../contract/fields.ts';
import { WARNINGS_HEADER } from '../../contract/operations.ts';
import { shorten } from '../../contract/text.ts';
import type { Host } from '../../host/host.ts';
import { withDiff } from '../../host/operations/diff.ts';
import { readWholeRun } from '../../host/records/archive.ts';
import { resultOf } from '../../host/records/record.ts';
import { requireRun } from '../../host/records/run-state.ts';
import { readActivity } from '../../host/steering/activity.ts';
import { listen, sendJson } from '../http/listen.ts';
import { authorizeRequest, noSuchAddress, type Tokens } from './access.ts';
import { serveCodec, type CodecEndpoint } from './codec.ts';
import { serveCommand } from './commands.ts';
import type { Exchange } from './exchange.ts';
import { sendLog } from './log.ts';

type RouteDependencies = Pick<
  Host,
  'config' | 'home' | 'records' | 'openRun' | 'snapshots' | 'broker' | 'hostName' | 'hostId'
>;

const ROUTES: Record<string, (host: RouteDependencies, exchange: Exchange) => Promise<void>> = {
  log: sendLog,
  async activity(host, { id, response }) {
    sendJson(response, 200, await readActivity(host, id));
  },
  diff: (host, { id, query, response, signal }) => {
    const options = { stat: query.get('stat') === 'true', agentOnly: query.get('agentOnly') === 'true', signal };
    return withDiff(host, id, options, (diff, warnings) => {
      const warningList = encodeURIComponent(JSON.stringify(warnings.map((warning) => shorten(warning, 1000))));
      return pipeline(diff, response.writeHead(200, { 'content-type': 'text/x-diff', [WARNINGS_HEADER]: warningList }));
    });
  },
  async result(host, { id, query, response }) {
    const record = await host.records.require(id);
    sendJson(
      response,
      200,
      resultOf(record, await readWholeRun(host.home, id, requireRun(record, query.get('runId') ?? ''))),
    );
  },
};

/**
 * Starts the HTTP server for logs, diffs and results, which are too big for workflow history, and for commands and
 * terminals. Every caller needs a token.
 */
export async function startGateway(host: Host, tokens: Tokens, codec: CodecEndpoint | undefined) {
  const { gateway: settings } = host.config;
  const sockets = new WebSocketServer({ noServer: true, maxPayload: LIMITS.fileBytes });
  const server = settings.tls ? await createTlsServer(host, settings.tls) : createServer();
  server.on('request', (request: IncomingMessage, response: ServerResponse) => {
    const isCodec = request.url?.startsWith('/codec/');
    (isCodec ? serveCodec(codec, request, response) : serve(host, tokens, request, response)).catch(
      (error: unknown) => {
        sendFailure(response, error);
      },
    );
  });
  server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    const upgrade = async () => {
      const { id, route } = await authorizeRequest(host, tokens, request);
      if (id === undefined || route !== 'exec') throw noSuchAddress();
      sockets.handleUpgrade(request, socket, head, (caller) => void serveCommand(host, id, caller));
    };
    socket.on('error', () => socket.destroy());
    upgrade().catch((error: unknown) => {
      const response = new ServerResponse(request).on('finish', () => socket.end());
      response.assignSocket(socket);
      sendFailure(response, error);
    });
  });
  const port = await listen(server, host, 'gateway', settings);
  // If the server listens on every address, its URL uses the host name, which is what a certificate is issued for.
  const name = ['0.0.0.0', '::'].includes(settings.host) ? host.hostName : settings.host;
  return {
    url: settings.url ?? `${settings.tls ? 'https' : 'http'}://${name.includes(':') ? `[${name}]` : name}:${port}`,
    close() {
      server.close().closeAllConnections();
      for (const caller of sockets.clients) caller.terminate();
    },
  };
}

async function serve(
  host: RouteDependencies,
  tokens: Tokens,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { id, route: name, query } = await authorizeRequest(host, tokens, request);
  if (name === '/host') {
    sendJson(response, 200, { host: host.hostName, hostId: host.hostId });
    return;
  }
  const route = Object.hasOwn(ROUTES, name) ? ROUTES[name] : undefined;
  if (id === undefined || !route || request.method !== 'GET') throw noSuchAddress();

  const disconnected = new AbortController();
  response.on('close', () => {
    disconnected.abort();
  });
  await route(host, { id, query, response, signal: disconnected.signal });
}

function sendFailure(response: ServerResponse, error: unknown): void {
  const failure = toFailure(error);
  const status = { AUTH_FAILED: 401, LAUNCH_NOT_FOUND: 404, INVALID_REQUEST: 400 }[failure.code as string];
  // Once the response has begun, destroy it. The caller would take a normal end for a complete response.
  if (response.headersSent) response.destroy();
  else sendJson(response, status ?? 500, { failure });
}

async function createTlsServer(
  { home }: Pick<Host, 'home'>,
  { certFile, keyFile }: { certFile: string; keyFile: string },
) {
  try {
    return https.createServer({ cert: await readFile(certFile), key: await readFile(keyFile) });
  } catch (error) {
    throw invalidConfig(home.config, `gateway.tls cannot be used: ${messageOf(error)}`);
  }
}
