// A checkout that is given as a launch's repository is its origin. It may lack what its own remote has: pull requests,
// branches that were never checked out, LFS files, submodules, and the older files of a partial clone.
import { resolve } from 'node:path';
import { parseForgeUrl } from '../../contract/forge.ts';
import { isRelativePath, withoutUser } from '../../contract/repo.ts';
import { withGitConfig, type ConfigEntry } from '../env/git-config.ts';
import type { Git, RemoteAccess } from './git.ts';
import type { Setting } from './host-config.ts';

const CONNECTION_KEYS = /^(?:(?:http|credential|url|protocol)\.|core\.sshcommand$|ssh\.variant$)/;

/** The address of a checkout's remote, without any login, and whether the checkout is a partial clone. */
export async function findCheckoutRemote(git: Git, checkout: string) {
  const settings = await git.listSettings(checkout);
  const url = remoteUrlIn(settings, checkout);
  if (url === undefined) return undefined;
  const isPartial = settings.some(({ key, value }) => /^remote\..*\.promisor$/.test(key) && value === 'true');
  return { url: withoutLogin(url), isPartial };
}

/** Lets git reach that remote as it does in the checkout: with the checkout's own settings, and the URL's login. */
export async function checkoutRemoteAccess(git: Git, checkout: string): Promise<RemoteAccess> {
  const [inside, outside] = [await git.listSettings(checkout), await git.listSettings('/')];
  const entries = inside
    .filter(({ key, origin }) => CONNECTION_KEYS.test(key) && !outside.some((setting) => setting.origin === origin))
    .map(({ key, value }): ConfigEntry => [key, value]);
  const url = remoteUrlIn(inside, checkout) ?? '';
  // The login applies to the whole host, because a submodule's relative URL would keep it.
  const site = /^https?:\/\/[^/]+\//.exec(url)?.[0] ?? '';
  if (withoutUser(site) !== site) entries.push([`url.${site}.insteadOf`, withoutUser(site)]);
  return { applyTo: (env) => withGitConfig(env, entries) };
}

/** The URL of `origin`, or else of the first remote. */
function remoteUrlIn(settings: Setting[], checkout: string): string | undefined {
  const urls = settings.filter(({ key }) => /^remote\..*\.url$/.test(key));
  const url = (urls.find(({ key }) => key === 'remote.origin.url') ?? urls[0])?.value;
  return url && isRelativePath(url) ? resolve(checkout, url) : url;
}

/** The user name in an HTTP URL may be a token. */
export function withoutLogin(url: string): string {
  return parseForgeUrl(url) ? withoutUser(url) : url;
}
