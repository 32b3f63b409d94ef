import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import type { AddressInfo, Server } from 'node:net';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import type { Host } from '../../host/host.ts';

/** Has a server listen where its section of the configuration says, and returns its port. */
export async function listen(server: Server, { home }: Host, section: string, at: { host: string; port: number }) {
  try {
    await once(server.listen(at.port, at.host), 'listening');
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
