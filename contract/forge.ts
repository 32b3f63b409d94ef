import { parseAddress } from './repo.ts';

/** A repository on a forge that git reaches over HTTP. */
export interface ForgeRepository {
  scheme: 'https' | 'http';
  /** In lower case, with its port unless that is the scheme's own. */
  host: string;
  /** Such as `acme/app`. */
  path: string;
}

const LOOPBACK = /^(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])(?::\d+)?$/;

/** Undefined for a path, and for an address with another transport. */
export function onForge(url: string): ForgeRepository | undefined {
  const { scheme, host = '', path = '' } = parseAddress(url) ?? {};
  if (scheme !== 'https' && scheme !== 'http') return undefined;
  return { scheme, host: plainHost(host, scheme), path: plainPath(path) };
}

/** As `onForge`, but an SSH address stands for the same repository over HTTPS. */
export function webAddressOf(url: string): ForgeRepository | undefined {
  const address = parseAddress(url);
  if (address?.scheme !== 'ssh') return onForge(url);
  return { scheme: 'https', host: address.host.replace(/:\d+$/, ''), path: plainPath(address.path) };
}

export function plainHost(host: string, scheme: ForgeRepository['scheme'] = 'https'): string {
  return host.toLowerCase().replace(scheme === 'https' ? /:443$/ : /:80$/, '');
}

/** Whether GitHub itself runs this host. */
export function isGithubCloud(host: string): boolean {
  return /^github\.com$|\.ghe\.com$/.test(host);
}

export function urlOf({ scheme, host, path }: ForgeRepository): string {
  return `${scheme}://${host}/${path}`;
}

/** Forges ignore case in a repository's name. */
export function isSameRepository(one: ForgeRepository, other: ForgeRepository): boolean {
  return urlOf(one).toLowerCase() === urlOf(other).toLowerCase();
}

/** Whether a host name or an address, with or without a port, is this machine's own. */
export function isLoopback(host: string): boolean {
  return host === '::1' || LOOPBACK.test(host);
}

/** Whether a token that is sent to this address stays out of sight on its way. */
export function isSafeForTokens(url: string): boolean {
  const { scheme, user, host = '' } = parseAddress(url) ?? {};
  return user === '' && host !== '' && (scheme === 'https' || (scheme === 'http' && LOOPBACK.test(host)));
}

/** git-lfs asks for a repository's credential under the path of its own service. */
function plainPath(path: string): string {
  return path.replace(/^\/+/, '').replace(/\/*(?:\.git(?:\/info\/lfs(?:\/[\w/]*)?)?)?\/*$/, '');
}
