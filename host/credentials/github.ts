import type { request as Request } from '@octokit/request';
import type { CredentialSource } from '../../contract/config.ts';
import { messageOf } from '../../contract/failure.ts';
import { isGithubCloud, type ForgeRepository } from '../../contract/forge.ts';
import { shorten } from '../../contract/text.ts';

const CALL_TIMEOUT_MS = 20_000;

/** Splits a repository's path into GitHub's `owner` and `repo`. */
export function nameOf({ path }: ForgeRepository) {
  const [, owner, repo] = /^([^/]+)\/([^/]+)$/.exec(path) ?? [];
  if (owner === undefined || repo === undefined) throw new Error(`${path} is not of the form owner/name`);
  return { owner, repo };
}

/** A client for the REST API of a GitHub host. */
export async function githubApi(
  { scheme, host }: Pick<ForgeRepository, 'scheme' | 'host'>,
  source: CredentialSource | undefined,
): Promise<typeof Request> {
  const address =
    source?.apiUrl ??
    source?.app?.apiUrl ??
    (isGithubCloud(host) ? `https://api.${host}` : `${scheme}://${host}/api/v3`);
  // Imported lazily, since most workers never need it.
  const { request } = await import('@octokit/request');
  const fetchWithTimeout: typeof fetch = (url, options) =>
    fetch(url, { ...options, signal: AbortSignal.timeout(CALL_TIMEOUT_MS) });
  const baseUrl = address.replace(/\/+$/, '');
  return request.defaults({ baseUrl, headers: { 'user-agent': 'slipway' }, request: { fetch: fetchWithTimeout } });
}

/** The HTTP status in an Octokit error. Undefined if no response arrived. */
export function statusOf(error: unknown): number | undefined {
  return (error as { response?: { status: number } }).response?.status;
}

export function describeApiError(error: unknown): string {
  const [status, message] = [statusOf(error), shorten(messageOf(error).replace(/ - https:\S+$/, ''), 300)];
  return status === undefined ? message : `GitHub answered ${status}, ${message}`;
}
