import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { hostOfUrl, parseHost, type Host } from '../../contract/hosts.ts';
import type { Ledger } from '../ledger.ts';
import { createModelCalls } from '../models/calls.ts';
import { createForwarding } from '../network/forward.ts';
import type { Policy } from '../protocol.ts';
import { Refusal, refuse, refuseOnSocket } from '../refusal.ts';

export type HttpProxy = ReturnType<typeof createHttpProxy>;

const MAX_CONNECTIONS = 512;

/**
 * The HTTP server that the launch talks to: a forward proxy for the listed hosts, and the address of the model's API.
 * `ownPort` is the forwarder's port on the launch's machine.
 */
export function createHttpProxy(policy: () => Policy, ledger: Ledger, ownPort: () => number) {
  const forwarding = createForwarding(policy, ledger);
  const models = createModelCalls(policy, ledger);
  const connections = new Set<Duplex>();
  // If NO_PROXY lacks 127.0.0.1, a client asks the proxy for a connection to the proxy itself.
  const isSelf = ({ name, port }: Host) => name === '127.0.0.1' && port === ownPort();

  async function onRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const target = request.url?.startsWith('/') ? `http://127.0.0.1:${ownPort()}${request.url}` : (request.url ?? '');
    const url = URL.canParse(target) ? new URL(target) : undefined;
    if (url?.protocol !== 'http:' || !parseHost(url.host) || url.host.includes('*'))
      throw new Refusal(400, 'The request needs an http URL. For https, use CONNECT.');
    await (isSelf(hostOfUrl(url)) ? models.handle(url, request, response) : forwarding.request(url, request, response));
  }

  async function onConnect({ url = '' }: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
    const { name, port } = parseHost(url) ?? {};
    if (name === undefined || port === undefined || name.includes('*'))
      throw new Refusal(400, 'CONNECT needs a host and a port.');
    if (!isSelf({ name, port })) return forwarding.tunnel(client, { name, port }, head);
    client.write('HTTP/1.1 200 Connection established\r\n\r\n');
    client.unshift(head);
    server.emit('connection', client);
  }

  const server = createServer()
    .on('request', (request, response) => {
      onRequest(request, response).catch((error: unknown) => {
        refuse(response, error);
      });
    })
    .on('connect', (request, client, head) => {
      onConnect(request, client, head).catch((error: unknown) => {
        refuseOnSocket(client, error);
      });
    })
    .on('upgrade', (_, client) => {
      refuseOnSocket(client, new Refusal(403, 'An upgrade is not passed on. For a listed host, use CONNECT.'));
    });

  return {
    /** Serves one connection from the launch's machine. */
    accept(connection: Duplex): void {
      connection.on('error', () => connection.destroy()).on('close', () => connections.delete(connection));
      if (connections.add(connection).size > MAX_CONNECTIONS) connection.destroy();
      else server.emit('connection', connection);
    },
    /** Ends what a new policy no longer allows. */
    enforce(): Promise<void> {
      forwarding.enforce();
      return models.enforce();
    },
    awaitBudget: () => models.awaitBudget(),
  };
}
