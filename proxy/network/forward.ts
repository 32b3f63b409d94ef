import { once } from 'node:events';
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { hostOfUrl, type Host } from '../../contract/hosts.ts';
import type { Ledger } from '../ledger.ts';
import type { Policy } from '../protocol.ts';
import { splice } from '../splice.ts';
import { admit, HostDenied, isStillAllowed } from './admit.ts';
import { openPlainRequest, openTunnel, type Target } from './outbound.ts';

const HOP_BY_HOP = /^(?:connection|keep-alive|proxy-.*|te|trailer|upgrade|expect)$/;

/** Passes the launch's connections on to the hosts that the policy lists. */
export function createForwarding(policy: () => Policy, ledger: Pick<Ledger, 'deny'>) {
  const open = new Map<Duplex | ServerResponse, Target>();

  async function admitFor(client: Duplex | ServerResponse, host: Required<Host>): Promise<Target> {
    try {
      const target = await admit(policy(), host);
      // The policy may have changed while the name was being resolved.
      if (client.destroyed || !isStillAllowed(policy(), target)) throw new Error('The connection was ended.');
      open.set(client, target);
      client.once('close', () => open.delete(client));
      return target;
    } catch (error) {
      if (error instanceof HostDenied) ledger.deny({ runId: policy().runId, host: error.host, needs: error.needs });
      throw error;
    }
  }

  return {
    /** Serves a CONNECT. `head` is what the client has sent after its request. */
    async tunnel(client: Duplex, host: Required<Host>, head: Buffer): Promise<void> {
      const server = await openTunnel(await admitFor(client, host));
      client.write('HTTP/1.1 200 Connection established\r\n\r\n');
      server.write(head);
      splice(client, server);
    },

    async request(url: URL, request: IncomingMessage, response: ServerResponse): Promise<void> {
      const target = await admitFor(response, hostOfUrl(url));
      const outgoing = openPlainRequest(url, target, { method: request.method, headers: endToEnd(request.headers) });
      response.on('close', () => outgoing.destroy());
      request.pipe(outgoing.on('error', () => undefined));
      const [answer] = (await once(outgoing, 'response')) as [IncomingMessage];
      await pipeline(answer, response.writeHead(answer.statusCode ?? 502, endToEnd(answer.headers)));
    },

    /** Ends the connections that the policy no longer allows. */
    enforce(): void {
      for (const [client, target] of open) if (!isStillAllowed(policy(), target)) client.destroy();
    },
  };
}

function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name)));
}
