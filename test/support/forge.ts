import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';

export interface Forge {
  url: string;
  /** With its port. */
  host: string;
  /** The bytes that it has sent. */
  sent: number;
  /** The paths that it was asked for. */
  asked: string[];
  /** Set it to ask for basic authentication, as `user:password`. */
  login?: string;
  /** Set it to accept requests and never answer them. */
  isHanging?: boolean;
  /** Set it to break off each answer that is longer than this many bytes. */
  cutsAt?: number;
  close(): void;
}

export interface ForgeOptions {
  tls?: { key: Buffer; cert: Buffer };
  /** Sees each request first, and returns whether it has answered it. */
  intercept?(request: IncomingMessage, response: ServerResponse): boolean;
}

/** Serves the repositories under `root` on loopback, through the real `git http-backend`. */
export async function startForge(root: string, { tls, intercept }: ForgeOptions = {}): Promise<Forge> {
  const serve = (request: IncomingMessage, response: ServerResponse) => {
    forge.asked.push(request.url ?? '');
    if (forge.isHanging || intercept?.(request, response)) return;
    if (forge.login && request.headers.authorization !== `Basic ${btoa(forge.login)}`) {
      response.writeHead(401, { 'www-authenticate': 'Basic realm="forge"' }).end();
    } else backend(root, forge, request, response);
  };
  const server = tls ? createTlsServer(tls, serve) : createServer(serve);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const forge: Forge = {
    url: `${tls ? 'https' : 'http'}://${host}`,
    host,
    sent: 0,
    asked: [],
    close: () => server.close().closeAllConnections(),
  };
  return forge;
}

function backend(root: string, forge: Forge, request: IncomingMessage, response: ServerResponse): void {
  const { pathname, search } = new URL(request.url ?? '', forge.url);
  const { headers, method } = request;
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: root,
    GIT_HTTP_EXPORT_ALL: '1',
    // With a user, it takes pushes.
    REMOTE_USER: 'someone',
    GIT_PROTOCOL: headers['git-protocol'] as string,
    PATH_INFO: decodeURIComponent(pathname),
    QUERY_STRING: search.slice(1),
    REQUEST_METHOD: method,
    CONTENT_TYPE: headers['content-type'],
    HTTP_CONTENT_ENCODING: headers['content-encoding'],
  };
  const child = spawn('git', ['http-backend'], { env, stdio: ['pipe', 'pipe', 'ignore'] });
  request.pipe(child.stdin).on('error', () => undefined);
  response.on('close', () => child.stdout.destroy());

  let head = Buffer.alloc(0);
  let size = 0;
  child.stdout.on('data', (chunk: Buffer) => {
    forge.sent += chunk.length;
    if ((size += chunk.length) > (forge.cutsAt ?? Infinity)) return void response.socket?.end();
    if (response.headersSent) return void response.write(chunk);
    head = Buffer.concat([head, chunk]);
    const end = head.indexOf('\r\n\r\n');
    if (end < 0) return;
    const fields = head.subarray(0, end).toString().split('\r\n');
    const { Status = '200', ...rest } = Object.fromEntries(fields.map((field) => field.split(': ')));
    response.writeHead(parseInt(Status), rest).write(head.subarray(end + 4));
  });
  child.stdout.on('end', () => response.end());
}
