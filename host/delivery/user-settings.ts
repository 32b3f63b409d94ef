// Work is committed and pushed from a scratch repository, where git sees only the user's global settings. In the user's
// checkout, git would also see that checkout's own settings, and the files that `includeIf` adds for it.
import type { ConfigEntry } from '../env/git-config.ts';
import type { Repository } from '../git/git.ts';
import type { Setting } from '../git/host-config.ts';
import type { Scratch } from './scratch.ts';

/** How a remote is reached and logged in to, LFS included. Refspecs and hooks are left out on purpose. */
export const TRANSPORT_KEYS = anyOf([
  /^(?:http|credential|url|protocol|lfs)\./,
  /^(?:core\.sshcommand|core\.gitproxy|ssh\.variant)$/,
  /^remote\.origin\.(?:proxy\w*|receivepack|uploadpack|vcs|lfs\w*url)$/,
]);
export const SIGNING_KEYS = /^(?:gpg\.|user\.signingkey$|commit\.gpgsign$)/;

/** Git uses every value of these keys. Of its other keys, it uses the last. */
const MULTI_VALUED = /\.(?:helper|extraheader|insteadof|pushinsteadof|curloptresolve|gitproxy)$/;

export interface UserSettings {
  /** The scratch repository, with the settings that it would otherwise lack. */
  repository: Repository;
  get: (key: string) => string | undefined;
}

/**
 * Gives a scratch repository the settings that match `keys` and apply in `checkout`, if there is one. `base` are
 * settings of the scratch repository itself, which `includeIf "hasconfig:…"` can match.
 */
export async function readUserSettings(
  { git, gitDir }: Scratch,
  { checkout, keys, base = [] }: { checkout: string | undefined; keys: RegExp; base?: ConfigEntry[] },
): Promise<UserSettings> {
  const inScratch = await git.listSettings(gitDir, base);
  const inCheckout =
    checkout === undefined ? [] : (await git.listSettings(checkout)).filter(({ key }) => keys.test(key));
  const isInScratch = ({ origin, scope }: Setting) =>
    scope !== 'local' && inScratch.some((setting) => setting.origin === origin);
  const lastOf = (settings: Setting[], name: string) => settings.findLast(({ key }) => key === name);
  const added = inCheckout.filter((setting) =>
    MULTI_VALUED.test(setting.key)
      ? !isInScratch(setting)
      : lastOf(inCheckout, setting.key) === setting && lastOf(inScratch, setting.key)?.value !== setting.value,
  );
  const configEntries = [...base, ...added.map(({ key, value }): ConfigEntry => [key, value])];
  return {
    repository: git.at({ gitDir, configEntries, cwd: checkout }),
    get: (name) => lastOf(checkout === undefined ? inScratch : inCheckout, name)?.value,
  };
}

export function anyOf(patterns: RegExp[]): RegExp {
  return new RegExp(`(?:${patterns.map(({ source }) => source).join('|')})`);
}
