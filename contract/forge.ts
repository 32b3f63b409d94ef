import { parseAddress } from './repo.ts';

/** GitHub includes GitHub Enterprise, and Gitea includes Forgejo. */
export const FORGE_KINDS = ['github', 'gitlab', 'gitea'] as const;
export type ForgeKind = (typeof FORGE_KINDS)[number];

/** A repository on a forge that git reaches over HTTP. */
export interface ForgeRepository {
  scheme: 'https' | 'http';
  /** In lower case. Includes the port, unless that is the scheme's default. */
  host: string;
  /** Such as `acme/app`. */
  path: string;
}

const LOOPBACK = /^(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])(?::\d+)?$/;

/** Parses an HTTP or HTTPS git URL. Returns undefined for a local path or any other transport. */
export function parseForgeUrl(url: string): ForgeRepository | undefined {
  const { scheme, host = '', path = '' } = parseAddress(url) ?? {};
  if (scheme !== 'https' && scheme !== 'http') return undefined;
  return { scheme, host: normalizeHost(host, scheme), path: normalizePath(path) };
}

/** Parses an HTTP, HTTPS or SSH git URL. An SSH URL is converted to the same repository over HTTPS. */
export function toHttpRepository(url: string): ForgeRepository | undefined {
  const address = parseAddress(url);
  if (address?.scheme !== 'ssh') return parseForgeUrl(url);
  return { scheme: 'https', host: address.host.replace(/:\d+$/, ''), path: normalizePath(address.path) };
}

export function normalizeHost(host: string, scheme: ForgeRepository['scheme'] = 'https'): string {
  return host.toLowerCase().replace(scheme === 'https' ? /:443$/ : /:80$/, '');
}

/** Whether GitHub itself runs this host. */
export function isGithubCloud(host: string): boolean {
  return /^github\.com$|\.ghe\.com$/.test(host);
}

export function urlOf({ scheme, host, path }: ForgeRepository): string {
  return `${scheme}://${host}/${path}`;
}

/** Compares without regard to case, as forges do. */
export function isSameRepository(one: ForgeRepository, other: ForgeRepository): boolean {
  return urlOf(one).toLowerCase() === urlOf(other).toLowerCase();
}

/** Whether a host name or an IP address, with or without a port, is a loopback address. */
export function isLoopback(host: string): boolean {
  return host === '::1' || LOOPBACK.test(host);
}

/** Whether a token can safely be sent to this URL: it uses HTTPS, or HTTP on loopback, and has no user name. */
export function isSafeForTokens(url: string): boolean {
  const { scheme, user, host = '' } = parseAddress(url) ?? {};
  return user === '' && host !== '' && (scheme === 'https' || (scheme === 'http' && LOOPBACK.test(host)));
}

/**
 * Removes outer slashes and `.git`. Also removes `/info/lfs`, the path under which git-lfs asks for a repository's
 * credential.
 */
function normalizePath(path: string): string {
  return path.replace(/^\/+/, '').replace(/\/*(?:\.git(?:\/info\/lfs(?:\/[\w/]*)?)?)?\/*$/, '');
}
