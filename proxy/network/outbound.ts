// The proxy's own connections: direct, or through the proxy that the worker's environment names.
import type { LookupAddress } from 'node:dns';
import { once } from 'node:events';
import * as http from 'node:http';
import type { Agent } from 'node:https';
import { connect, isIP, type LookupFunction, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { getProxyForUrl } from 'proxy-from-env';
import { isLoopback } from '../../contract/forge.ts';
import { hostOfUrl, withoutBrackets, type Host } from '../../contract/hosts.ts';

export interface Target extends Required<Host> {
  /** The addresses that were checked. Without them, the name is resolved when connecting. */
  addresses?: LookupAddress[];
}

const CONNECT_TIMEOUT_MS = 30_000;

/** Loaded at its first use, since it would delay the start of every launch. */
const https = () => process.getBuiltinModule('node:https');

export function parentProxyFor(
  { name, port }: Required<Host>,
  scheme = port === 80 ? 'http' : 'https',
): URL | undefined {
  const proxy = isLoopback(name) ? '' : getProxyForUrl(`${scheme}://${name}:${port}`);
  return proxy === '' ? undefined : new URL(proxy);
}

export async function openTunnel(target: Target): Promise<Duplex> {
  const signal = AbortSignal.timeout(CONNECT_TIMEOUT_MS);
  const parent = parentProxyFor(target);
  if (!parent) {
    const socket = connect({ ...socketOptions(target), allowHalfOpen: true, noDelay: true });
    await destroyingOnError(socket, once(socket, 'connect', { signal }));
    return socket;
  }
  const authority = `${target.name}:${target.port}`;
  const request = requestToParent(parent, { method: 'CONNECT', path: authority, headers: { host: authority } }).end();
  const answer = await destroyingOnError(request, once(request, 'connect', { signal }));
  const [{ statusCode }, socket, head] = answer as [http.IncomingMessage, Socket, Buffer];
  if (statusCode !== 200) {
    socket.destroy();
    throw new Error(`The worker's own proxy answered ${String(statusCode)} for ${authority}.`);
  }
  socket.unshift(head);
  return socket;
}

/** Starts a request in plain HTTP. The connection is not reused, since it belongs to the addresses of one check. */
export function openPlainRequest(url: URL, target: Target, { method, headers }: RequestHead): http.ClientRequest {
  const head = { method, headers: { ...headers, host: url.host } };
  const parent = parentProxyFor(target, 'http');
  if (parent) return requestToParent(parent, { ...head, path: url.href });
  return http.request({ ...head, ...socketOptions(target), path: url.pathname + url.search, agent: false });
}

export interface RequestHead {
  method: string | undefined;
  headers: http.OutgoingHttpHeaders;
}

/** Returns a function that starts requests to the models' APIs. It keeps TLS connections open between them. */
export function createUpstreamClient() {
  let agent: Agent | undefined;
  return (url: URL, head: RequestHead) =>
    url.protocol === 'https:'
      ? https().request(url, { ...head, agent: (agent ??= createTlsAgent()) })
      : openPlainRequest(url, hostOfUrl(url), head);
}

function createTlsAgent(): Agent {
  return Object.assign(new (https().Agent)({ keepAlive: true, timeout: 5000 }), {
    createConnection({ host, port }: { host: string; port: number }, done: (error: unknown, socket?: Duplex) => void) {
      openTunnel({ name: isIP(host) === 6 ? `[${host}]` : host, port }).then((socket) => {
        const servername = isIP(host) ? undefined : host;
        done(null, process.getBuiltinModule('node:tls').connect({ socket, host, servername }));
      }, done);
    },
  });
}

function socketOptions({ name, port, addresses }: Target) {
  const checked: LookupFunction = (_name, _options, done) => {
    process.nextTick(done, null, addresses);
  };
  // With `autoSelectFamily`, Node asks `lookup` for all addresses, and tries each.
  return { host: withoutBrackets(name), port, autoSelectFamily: true, lookup: addresses && checked };
}

function requestToParent(parent: URL, options: RequestHead & { path: string }): http.ClientRequest {
  const login = Buffer.from(`${decodeURIComponent(parent.username)}:${decodeURIComponent(parent.password)}`);
  const headers = {
    ...options.headers,
    ...(parent.username !== '' && { 'proxy-authorization': `Basic ${login.toString('base64')}` }),
  };
  const host = withoutBrackets(parent.hostname);
  if (parent.protocol === 'http:') return http.request(parent.origin, { ...options, headers, agent: false });
  if (parent.protocol !== 'https:') throw new Error(`The worker's own proxy uses ${parent.protocol}, and not HTTP.`);
  return https().request(parent.origin, { ...options, headers, agent: false, servername: isIP(host) ? '' : host });
}

async function destroyingOnError<T>(stream: Socket | http.ClientRequest, waiting: Promise<T>): Promise<T> {
  stream.on('error', () => undefined);
  try {
    return await waiting;
  } catch (error) {
    stream.destroy();
    throw error;
  }
}
