import type { request as Request } from '@octokit/request';
import type { CredentialSource } from '../../contract/config.ts';
import { messageOf } from '../../contract/failure.ts';
import { isGithubCloud, type ForgeRepository } from '../../contract/forge.ts';
import { shorten } from '../../contract/text.ts';
import type { Environment } from '../../system/home.ts';
import { forgeFetch, isUnavailable } from './forge-fetch.ts';

/** Splits a repository's path into GitHub's `owner` and `repo`. */
export function nameOf({ path }: ForgeRepository) {
  const [, owner, repo] = /^([^/]+)\/([^/]+)$/.exec(path) ?? [];
  if (owner === undefined || repo === undefined) throw new Error(`${path} is not of the form owner/name`);
  return { owner, repo };
}

export function apiUrlOf(
  { scheme, host }: Pick<ForgeRepository, 'scheme' | 'host'>,
  source: CredentialSource | undefined,
): string {
  return (
    source?.apiUrl ??
    source?.app?.apiUrl ??
    (isGithubCloud(host) ? `https://api.${host}` : `${scheme}://${host}/api/v3`)
  );
}

/** A client for the REST API of a GitHub host. */
export async function githubApi(
  forge: Pick<ForgeRepository, 'scheme' | 'host'>,
  source: CredentialSource | undefined,
  env: Environment,
): Promise<typeof Request> {
  // Imported lazily, since most workers never need it.
  const { request } = await import('@octokit/request');
  const baseUrl = apiUrlOf(forge, source).replace(/\/+$/, '');
  return request.defaults({
    baseUrl,
    headers: { 'user-agent': 'slipway' },
    request: { fetch: forgeFetch(env) },
  });
}

/** The HTTP status in an Octokit error. Undefined if no response arrived. */
export function statusOf(error: unknown): number | undefined {
  return (error as { response?: { status: number } }).response?.status;
}

/** Whether an Octokit error says that the forge is unreachable, failing or limiting calls. It is then no refusal. */
export function isForgeUnavailable(error: unknown): boolean {
  const { name, response } = (error ?? {}) as {
    name?: string;
    response?: { status: number; headers: Record<string, unknown> };
  };
  return response ? isUnavailable(response.status, response.headers, messageOf(error)) : name === 'HttpError';
}

export function describeApiError(error: unknown, forge = 'GitHub'): string {
  const [status, message] = [statusOf(error), shorten(messageOf(error).replace(/ - https:\S+$/, ''), 300)];
  return status === undefined ? message : `${forge} answered ${status}, ${message}`;
}
