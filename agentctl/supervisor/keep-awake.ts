import { once } from 'node:events';
import { existsSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';

/** A sprite pauses when it seems idle, and then loses its processes, unless it has a task on this socket. */
const SOCKET = '/.sprite/api.sock';
const RENEW_MS = 60_000;
const RETRY_MS = 2000;
/** The task of an agentctl that was killed ends by itself. */
const EXPIRE = '5m';

/** Keeps a machine that would fall asleep awake, until the returned function is called. */
export function stayAwake(): () => Promise<unknown> {
  if (!existsSync(SOCKET)) return () => Promise.resolve();
  let timer: NodeJS.Timeout | undefined;
  const renew = async () => {
    const isHeld = await tell('PUT', { expire: EXPIRE });
    timer = setTimeout(() => void (told = renew()), isHeld ? RENEW_MS : RETRY_MS);
  };
  let told = renew();
  return async () => {
    await told;
    clearTimeout(timer);
    return tell('DELETE');
  };
}

async function tell(method: string, body?: object): Promise<boolean> {
  const { request } = await import('node:http');
  const place = { socketPath: SOCKET, host: 'sprite', path: `/v1/tasks/slipway-${process.pid}` };
  const options = { method, headers: { 'content-type': 'application/json' }, signal: AbortSignal.timeout(5000) };
  const call = request({ ...place, ...options })
    .on('error', () => undefined)
    .end(JSON.stringify(body));
  const [response] = (await once(call, 'response').catch(() => [])) as [IncomingMessage?];
  return (response?.resume().statusCode ?? 500) < 300;
}
