import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { LaunchFailure, launchNotFound } from '../../contract/failure.ts';
import { parseId } from '../../contract/parse-request.ts';
import type { Host } from '../../host/host.ts';
import { lastRun } from '../../host/records/record.ts';

export interface Tokens {
  /** Reaches every launch. */
  main: string;
  /** Each owner's, which reaches that owner's launches. */
  owners: Map<string, string>;
}

/** What a request is for. `id` is absent where that is the host itself. */
export interface Admitted {
  id?: string;
  route: string;
  query: URLSearchParams;
}

/** Settles whether the caller may have what it asks for, before anything of a launch is looked at for it. */
export async function admitCaller(host: Host, tokens: Tokens, request: IncomingMessage): Promise<Admitted> {
  const { origin, authorization = '' } = request.headers;
  if (origin !== undefined && origin.replace(/^https?:\/\//, '') !== request.headers.host) {
    throw new LaunchFailure('AUTH_FAILED', "The worker's gateway takes no request from a page of another origin.");
  }
  const isGiven = (token: string) => isSameSecret(authorization, `Bearer ${token}`);
  const [owner] = [...tokens.owners].find(([, token]) => isGiven(token)) ?? [];
  if (owner === undefined && !isGiven(tokens.main)) {
    throw new LaunchFailure('AUTH_FAILED', "The worker's gateway refused the token.", {
      hint: "Set SLIPWAY_GATEWAY_TOKEN to the worker's, or to the file gateway-token in its SLIPWAY_HOME.",
    });
  }

  const { pathname, searchParams: query } = new URL(request.url ?? '', 'http://gateway');
  const [, given, route] = /^\/launches\/([^/]+)\/(\w+)$/.exec(pathname) ?? [];
  if (route === undefined) return { route: pathname, query };
  const id = parseId(given);
  const record = await (owner === undefined ? host.records.read(id) : host.records.read(id).catch(() => undefined));
  if (!record || (owner !== undefined && lastRun(record).request.owner !== owner)) throw launchNotFound(id);
  return { id, route, query };
}

export function isSameSecret(given: string, known: string): boolean {
  const digest = (text: string) => createHash('sha256').update(text).digest();
  return timingSafeEqual(digest(given), digest(known));
}

export function noSuchAddress(): LaunchFailure {
  return new LaunchFailure('INVALID_REQUEST', 'The gateway has no such address.');
}
