import { existsSync } from 'node:fs';

/** A sprite pauses when it seems idle, and then loses its processes, unless it has a task on this socket. */
const SOCKET = '/.sprite/api.sock';
const RENEW_MS = 60_000;
/** The task of an agentctl that was killed ends by itself. */
const EXPIRE = '5m';

/** Keeps a machine that would fall asleep awake, until the returned function is called. */
export function stayAwake(): () => Promise<unknown> {
  if (!existsSync(SOCKET)) return () => Promise.resolve();
  const tell = async (method: string, body?: object) => {
    const { request } = await import('node:http');
    const place = { socketPath: SOCKET, host: 'sprite', path: `/v1/tasks/slipway-${process.pid}` };
    const options = { method, headers: { 'content-type': 'application/json' }, signal: AbortSignal.timeout(5000) };
    await new Promise((resolve) =>
      request({ ...place, ...options }, (response) => response.resume().on('close', resolve))
        .on('error', resolve)
        .end(JSON.stringify(body)),
    );
  };
  let told = tell('PUT', { expire: EXPIRE });
  const timer = setInterval(() => (told = tell('PUT', { expire: EXPIRE })), RENEW_MS);
  return () => {
    clearInterval(timer);
    return told.then(() => tell('DELETE'));
  };
}
