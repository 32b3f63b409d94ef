// A server for a forge's signed webhooks. GitHub and Gitea sign them in the same way.
import { createHmac, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';

/** GitHub sends no larger event. */
const MAX_EVENT_BYTES = 25_000_000;

/** Calls `onEvent` with each event that was signed with WEBHOOK_SECRET. It listens on loopback, on PORT or else 8080. */
export async function serveWebhooks<Event>(onEvent: (event: Event) => Promise<string | undefined>): Promise<void> {
  const { WEBHOOK_SECRET: secret, PORT = '8080' } = process.env;
  if (!secret) throw new Error("Set WEBHOOK_SECRET to the webhook's secret.");

  const answer = async (request: IncomingMessage): Promise<[status: number, text: string]> => {
    if (!(Number(request.headers['content-length']) <= MAX_EVENT_BYTES))
      return [413, 'The event has no length, or is too long.'];
    const body = Buffer.concat(await request.toArray());
    const expected = Buffer.from(`sha256=${createHmac('sha256', secret).update(body).digest('hex')}`);
    const given = Buffer.from(String(request.headers['x-hub-signature-256']));
    if (given.length !== expected.length || !timingSafeEqual(given, expected)) return [401, 'The signature is wrong.'];
    return [200, (await onEvent(JSON.parse(body.toString()) as Event)) ?? 'Ignored.'];
  };
  const server = createServer((request, response) => {
    // An error shows as a failed delivery at the forge, where it can be delivered again.
    void answer(request)
      .catch((error: unknown): [number, string] => [500, String(error)])
      .then(([status, text]) => {
        console.log(status, text);
        response.writeHead(status, { 'content-type': 'text/plain' }).end(text);
      });
  });
  await once(server.listen(Number(PORT), '127.0.0.1'), 'listening');
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);
}
