import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../system/home.ts';

const CALL_TIMEOUT_MS = 20_000;
/** The most that one call waits between its attempts, in total, unless it is given longer. */
const MAX_RETRY_WAIT_MS = 20_000;
const MAX_REDIRECTS = 3;
/** The pauses before each retry, if the forge names none. */
const BACKOFF_MS = [500, 1000, 2000];
/** GitHub's advice for a rate limit that names no time. */
const RATE_LIMIT_WAIT_MS = 60_000;

/**
 * Returns a `fetch` that goes through the proxy that git would use, and retries briefly if the forge is unavailable. A
 * server error leaves open whether a call took effect, so a call that is not `isRepeatable` is not sent again after one.
 */
export function forgeFetch(
  env: Environment,
  signal?: AbortSignal,
  { isRepeatable = true, maxWaitMs = MAX_RETRY_WAIT_MS } = {},
) {
  return async (url: string, options: RequestInit): Promise<Response> => {
    let waitedMs = 0;
    for (let attempt = 0; ; attempt++) {
      const response = await fetchKeepingMethod(env, url, options, signal);
      const { status, headers } = response;
      const body = status === 403 ? await response.clone().text() : '';
      const backoffMs = BACKOFF_MS[attempt];
      if (backoffMs === undefined || !isUnavailable(status, Object.fromEntries(headers), body)) return response;
      if (status >= 500 && !isRepeatable) return response;
      const waitMs = Math.max(backoffMs, requestedWaitMs(headers) ?? (status < 500 ? RATE_LIMIT_WAIT_MS : 0));
      if ((waitedMs += waitMs) > maxWaitMs) return response;
      await response.body?.cancel();
      await sleep(waitMs, undefined, { signal });
    }
  };
}

/** A forge redirects the old name of a repository, and `fetch` would turn a redirected POST into a GET. */
async function fetchKeepingMethod(env: Environment, url: string, options: RequestInit, signal?: AbortSignal) {
  if ((options.method ?? 'GET') === 'GET') return fetchThroughProxy(env, url, options, signal);
  for (let address = new URL(url), redirects = 0; ; redirects++) {
    const response = await fetchThroughProxy(env, address.href, { ...options, redirect: 'manual' }, signal);
    if (response.status < 300 || response.status >= 400) return response;
    await response.body?.cancel();
    const next = new URL(response.headers.get('location') ?? '', address);
    if (next.origin !== address.origin || redirects === MAX_REDIRECTS)
      throw new Error(`the call was redirected to ${next.origin}${next.pathname}`);
    address = next;
  }
}

/** Whether a response means "not now", as opposed to "not you". GitHub also answers a rate limit with 403. */
export function isUnavailable(status: number, headers: Record<string, unknown>, text: string): boolean {
  const isLimited = 'retry-after' in headers || headers['x-ratelimit-remaining'] === '0' || /rate limit/i.test(text);
  return status >= 500 || status === 429 || (status === 403 && isLimited);
}

function requestedWaitMs(headers: Headers): number | undefined {
  const seconds = Number(headers.get('retry-after') ?? NaN);
  if (seconds >= 0) return seconds * 1000;
  const resetAt = Number(headers.get('x-ratelimit-reset') ?? NaN) * 1000;
  return headers.get('x-ratelimit-remaining') === '0' && resetAt > 0 ? resetAt - Date.now() : undefined;
}

/**
 * Sends one request. The variables and their order are curl's, which ignores an upper-case HTTP_PROXY. A SOCKS proxy is
 * not used.
 */
export async function fetchThroughProxy(
  env: Environment,
  url: string,
  options: RequestInit,
  callerSignal?: AbortSignal,
): Promise<Response> {
  const timeout = AbortSignal.timeout(CALL_TIMEOUT_MS);
  // The listener keeps the timeout from being garbage-collected, which `AbortSignal.any` does not.
  timeout.addEventListener('abort', () => undefined);
  const signal = AbortSignal.any([timeout, ...(callerSignal ? [callerSignal] : [])]);
  const forScheme = url.startsWith('https:') ? env.https_proxy || env.HTTPS_PROXY : env.http_proxy;
  const address = forScheme || env.all_proxy || env.ALL_PROXY;
  if (!address || /^socks/i.test(address)) return fetch(url, { ...options, signal });

  const undici = await import('undici');
  const proxy = address.includes('://') ? address : `http://${address}`;
  const noProxy = env.no_proxy || env.NO_PROXY || '';
  const dispatcher = new undici.EnvHttpProxyAgent({
    httpProxy: proxy,
    httpsProxy: proxy,
    noProxy,
    proxyTunnel: false,
    pipelining: 0,
  });
  return undici.fetch(url, { ...(options as object), signal, dispatcher });
}
