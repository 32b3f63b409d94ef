import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import type { AddressInfo, Server } from 'node:net';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import type { Host } from '../../host/host.ts';

/** Starts a server on `address`, and returns its port. `section` names the part of the configuration that sets it. */
export async function listen(
  server: Server,
  { home }: Pick<Host, 'home'>,
  section: string,
  address: { host: string; port: number },
) {
  try {
    await once(server.listen(address.port, address.host), 'listening');
    return (server.address() as AddressInfo).port;
  } catch (error) {
    throw new LaunchFailure('WORKER_FAILED', `The ${section} cannot listen: ${messageOf(error)}.`, {
      hint: `Change \`${section}\` in ${home.config}.`,
    });
  }
}

export function sendJson(response: ServerResponse, status: number, value: unknown): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(value));
}
