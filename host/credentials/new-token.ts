import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../system/home.ts';
import { fetchThroughProxy } from './forge-fetch.ts';

const MAX_WAIT_MS = 10_000;
const POLL_MS = 500;

/** A request that a token must be accepted for. */
export interface TokenProbe {
  url: string;
  authorization: string;
}

/**
 * Waits until GitHub accepts a new token, which it may refuse for its first seconds. It never throws: whatever else is
 * wrong is reported by the token's first real use.
 */
export async function awaitAcceptance(env: Environment, probes: TokenProbe[]): Promise<void> {
  const signal = AbortSignal.timeout(MAX_WAIT_MS);
  const awaitProbe = async ({ url, authorization }: TokenProbe) => {
    // With version 2 of git's protocol, the answer lists no refs.
    const headers = { authorization, 'user-agent': 'slipway', 'git-protocol': 'version=2' };
    for (;;) {
      const { status, body } = await fetchThroughProxy(env, url, { headers, redirect: 'manual' }, signal);
      await body?.cancel();
      if (![401, 403, 404].includes(status)) return;
      await sleep(POLL_MS, undefined, { signal });
    }
  };
  await Promise.allSettled(probes.map(awaitProbe));
}
