import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { LaunchFailure, launchNotFound } from '../../contract/failure.ts';
import { parseId } from '../../contract/parse-request.ts';
import type { Host } from '../../host/host.ts';
import { lastRun } from '../../host/records/record.ts';

export interface Tokens {
  /** Gives access to every launch. */
  main: string;
  /** Each owner's token, by owner. It gives access only to that owner's launches. */
  owners: Map<string, string>;
}

/** The target of an authorised request. `id` is absent if the request is about the host, and not about a launch. */
export interface AuthorizedRequest {
  id?: string;
  route: string;
  query: URLSearchParams;
}

/**
 * Checks the request's origin and token, and that the token gives access to the launch. Runs before any route. Another
 * owner's launch is reported as not found.
 */
export async function authorizeRequest(
  host: Pick<Host, 'records'>,
  tokens: Tokens,
  request: IncomingMessage,
): Promise<AuthorizedRequest> {
  const { origin, authorization = '' } = request.headers;
  if (origin !== undefined && origin.replace(/^https?:\/\//, '') !== request.headers.host) {
    throw new LaunchFailure('AUTH_FAILED', "The worker's gateway takes no request from a page of another origin.");
  }
  const matchesToken = (token: string) => isSameSecret(authorization, `Bearer ${token}`);
  const [owner] = [...tokens.owners].find(([, token]) => matchesToken(token)) ?? [];
  if (owner === undefined && !matchesToken(tokens.main)) {
    throw new LaunchFailure('AUTH_FAILED', "The worker's gateway refused the token.", {
      hint: "Set SLIPWAY_GATEWAY_TOKEN to the worker's, or to the file gateway-token in its SLIPWAY_HOME.",
    });
  }

  const { pathname, searchParams: query } = new URL(request.url ?? '', 'http://gateway');
  const [, given, route] = /^\/launches\/([^/]+)\/(\w+)$/.exec(pathname) ?? [];
  if (route === undefined) return { route: pathname, query };
  const id = parseId(given === '-' ? query.get('id') : given);
  const record = await (owner === undefined ? host.records.read(id) : host.records.read(id).catch(() => undefined));
  if (!record || (owner !== undefined && lastRun(record).request.owner !== owner)) throw launchNotFound(id);
  return { id, route, query };
}

/** Compares two secrets in constant time. */
export function isSameSecret(given: string, known: string): boolean {
  const digest = (text: string) => createHash('sha256').update(text).digest();
  return timingSafeEqual(digest(given), digest(known));
}

export function noSuchAddress(): LaunchFailure {
  return new LaunchFailure('INVALID_REQUEST', 'The gateway has no such address.');
}
