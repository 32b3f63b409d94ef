import { once } from 'node:events';
import { existsSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';

/**
 * A sprite (a machine of Fly's Sprites) pauses when it seems idle, and then loses its processes. Registering a task
 * through this socket prevents that.
 */
const SOCKET = '/.sprite/api.sock';
const RENEW_MS = 60_000;
const RETRY_MS = 2000;
/** The task expires after this long, so the sprite can still pause if agentctl is killed. */
const EXPIRE = '5m';

/** On a sprite, keeps the machine awake until the returned function is called. Does nothing on other machines. */
export function keepAwake(): () => Promise<unknown> {
  if (!existsSync(SOCKET)) return () => Promise.resolve();
  let timer: NodeJS.Timeout | undefined;
  const renew = async () => {
    const isRegistered = await callTaskApi('PUT', { expire: EXPIRE });
    timer = setTimeout(() => void (renewal = renew()), isRegistered ? RENEW_MS : RETRY_MS);
  };
  let renewal = renew();
  return async () => {
    await renewal;
    clearTimeout(timer);
    return callTaskApi('DELETE');
  };
}

async function callTaskApi(method: string, body?: object): Promise<boolean> {
  const { request } = await import('node:http');
  const target = { socketPath: SOCKET, host: 'sprite', path: `/v1/tasks/slipway-${process.pid}` };
  const options = { method, headers: { 'content-type': 'application/json' }, signal: AbortSignal.timeout(5000) };
  const call = request({ ...target, ...options })
    .on('error', () => undefined)
    .end(JSON.stringify(body));
  const [response] = (await once(call, 'response').catch(() => [])) as [IncomingMessage?];
  return (response?.resume().statusCode ?? 500) < 300;
}
