import type { MirrorClient } from './mirror.ts';

/** A fetch was ended so that other launches could use its mirror. Its callers fetch again. */
export class FetchPreemptedError extends Error {}

/** It doubles with each fetch in a row that is ended, so that a remote which is only slow still gets to answer. */
const FIRST_SILENCE_MS = 5000;
const POLL_MS = 250;

/**
 * Returns a function that runs a mirror's fetch, and ends it if it stays silent while other launches wait for that
 * mirror. One connection can stall although the remote is healthy.
 */
export function createStallGuard() {
  const silenceLimits = new Map<string, number>();

  return async <T>(
    client: MirrorClient,
    path: string,
    hasWaiters: () => boolean,
    fetch: (client: MirrorClient) => Promise<T>,
  ) => {
    const limitMs = silenceLimits.get(path) ?? FIRST_SILENCE_MS;
    const preempted = new AbortController();
    const silences = new Set<{ since: number }>();
    const onSilence = () => {
      const silence = { since: Date.now() };
      silences.add(silence);
      return () => silences.delete(silence);
    };
    const timer = setInterval(() => {
      const isStalled = [...silences].some(({ since }) => Date.now() - since >= limitMs);
      if (isStalled && hasWaiters()) preempted.abort(new FetchPreemptedError());
    }, POLL_MS);
    const signal = AbortSignal.any([client.signal, preempted.signal]);
    try {
      const git = client.git.with({ signal, onSilence });
      return await fetch({ ...client, signal, git });
    } finally {
      clearInterval(timer);
      if (preempted.signal.aborted) silenceLimits.set(path, 2 * limitMs);
      else silenceLimits.delete(path);
    }
  };
}
