// Git ends the host at "#" or "?". So the user part must not contain them, or this would find another host than git
// does.
const URL_FORM = /^(?<scheme>[a-z][a-z\d+.-]*):\/\/(?:(?<user>[^/?#\\]*)@)?(?<host>[^/]*)(?<path>.*)$/is;
const SCP_FORM = /^(?:(?<user>[^/]+)@)?(?<host>\[[^\]/]+\]|[^/:]+):(?<path>.+)$/s;
const DEFAULT_PORTS: Record<string, string> = { http: ':80', https: ':443', ssh: ':22', git: ':9418', file: '' };
const TOKEN = /^(?:gh[pousr]_|github_pat_|glpat-)|^\w{32,}$/;
const PULL_PAGE = /^(https?:\/\/[^/]+\/[^/]+\/.+?)\/(pulls?|(?:-\/)?merge_requests)\/(\d+)(?:[/?#].*)?$/;

interface Address {
  scheme: string;
  user: string;
  host: string;
  path: string;
}

export function parseAddress(repo: string): Address | undefined {
  if (repo.startsWith('/')) return { scheme: 'file', user: '', host: '', path: repo };
  const parts = (URL_FORM.exec(repo) ?? SCP_FORM.exec(repo))?.groups;
  if (!parts) return undefined;
  const { scheme = 'ssh', user = '', host = '', path = '' } = parts;
  return { scheme: scheme.toLowerCase(), user, host: host.toLowerCase(), path };
}

/** Why this string cannot be a launch's repository, or undefined if it can. The message never contains a credential. */
export function repoProblem(repo: string): string | undefined {
  const address = parseAddress(repo);
  if (address && containsCredential(address)) {
    return "holds a password or a token, which would stay in the workflow's history. Remove it, and give the worker a source under `credentials` or a git credential helper instead.";
  }
  if (/\p{Cc}/u.test(repo)) return 'holds a control character.';
  if (!address) return 'is neither a git URL nor an absolute path. Write it as https://host/owner/name or /path/to/it.';
  if ([address.user, address.host].some((part) => part.startsWith('-'))) return 'starts with "-", like an option.';
  if (address.path.startsWith(':') || !Object.hasOwn(DEFAULT_PORTS, address.scheme)) {
    return 'uses a transport other than https, http, ssh, git and file.';
  }
  if (address.scheme !== 'file' && (address.host === '' || /^\/*$/.test(address.path))) {
    return 'lacks a host or a path. Write it as https://host/owner/name.';
  }
  return undefined;
}

function containsCredential({ scheme, user, host, path }: Address): boolean {
  if (/:|%3a/i.test(user) || TOKEN.test(user)) return true;
  // A password that contains a slash is parsed as a port, and a password in a URL without a scheme is parsed as part of
  // the path.
  if (/:(?!\d*$)/.test(host.replace(/^\[.*\]/, ''))) return true;
  return scheme === 'ssh' ? /^[^/]*@/.test(path) : scheme !== 'file' && path.includes('?');
}

export function isRelativePath(repo: string): boolean {
  return parseAddress(repo) === undefined;
}

/** The path on the worker's host, if `repo` is an absolute path or a file:// URL. */
export function localPath(repo: string): string | undefined {
  const address = parseAddress(repo);
  if (address?.scheme !== 'file') return undefined;
  return repo.startsWith('/') ? repo : address.path.replace(/(?:%[\da-f]{2})+/gi, decodeURIComponent);
}

/**
 * A key that is equal for all URLs of one repository, regardless of the transport, the user, a `.git` suffix or a
 * trailing slash.
 */
export function repoIdentity(repo: string): string {
  const address = parseAddress(repo);
  if (!address) return repo;
  // Keep a `.git` suffix in a local path: `app` and `app.git` are often two repositories, a checkout and its remote.
  if (address.scheme === 'file') return address.path.replace(/(?:\/+\.git)?\/*$/, '');
  const isInHome = address.scheme === 'ssh' && !address.path.startsWith('/') && !['', 'git'].includes(address.user);
  const port = DEFAULT_PORTS[address.scheme] ?? '';
  const host = port !== '' && address.host.endsWith(port) ? address.host.slice(0, -port.length) : address.host;
  return `${isInHome ? `${address.user}@` : ''}${host}/${address.path.replace(/^\/+/, '').replace(/\/*(?:\.git)?\/*$/, '')}`;
}

export function repoName(repo: string): string {
  return repoIdentity(repo).replace(/^.*\/|\.git$/gs, '');
}

/** The repository and number in the web address of a pull request (GitHub, Gitea) or a merge request (GitLab). */
export function parsePullPage(address: string): { repo: string; pr: number; forge?: 'gitlab' } | undefined {
  const [, repo, kind, number] = PULL_PAGE.exec(address) ?? [];
  if (repo === undefined) return undefined;
  return { repo, pr: Number(number), ...(kind?.endsWith('merge_requests') && { forge: 'gitlab' }) };
}

/** Removes the user from a URL so that the URL can be shown. In git's configuration, the user may be a token. */
export function withoutUser(address: string): string {
  return address.replace(/(?<=:\/\/)[^/\s]*@/g, '');
}
