// Work is committed and pushed from a scratch repository, where git sees only the user's global settings. A plain commit or
// push in the user's checkout would also see that checkout's own settings, and the files that `includeIf` adds for it.
import type { ConfigEntry } from '../env/git-config.ts';
import type { Repository } from '../git/git.ts';
import type { Setting } from '../git/host-config.ts';
import type { Scratch } from './scratch.ts';

/** How a remote is reached and logged in to, LFS included. Refspecs and hooks are left out on purpose. */
export const TRANSPORT_KEYS =
  /^(?:(?:http|credential|url|protocol|lfs)\.|core\.(?:sshcommand|gitproxy)$|ssh\.variant$|remote\.origin\.(?:proxy\w*|receivepack|uploadpack|vcs|lfs\w*url)$)/;
export const SIGNING_KEYS = /^(?:gpg\.|user\.signingkey$|commit\.gpgsign$)/;

/** Git uses every value of these keys. Of any other key, it uses the last. */
const MULTI_VALUED = /\.(?:helper|extraheader|insteadof|pushinsteadof|curloptresolve|gitproxy)$/;

export interface UserSettings {
  /** The scratch repository, with the settings that it would otherwise lack. */
  repository: Repository;
  get: (key: string) => string | undefined;
}

/**
 * Gives a scratch repository the settings that match `keys` and apply in `checkout`, if there is one. `base` are settings
 * of the scratch repository itself, which `includeIf "hasconfig:…"` can match.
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
  const isEffective = (setting: Setting) =>
    MULTI_VALUED.test(setting.key) || inCheckout.findLast(({ key }) => key === setting.key) === setting;
  const added = inCheckout.filter((setting) => !isInScratch(setting) && isEffective(setting));
  const configEntries = [...base, ...added.map(({ key, value }): ConfigEntry => [key, value])];
  return {
    repository: git.at({ gitDir, configEntries, cwd: checkout }),
    get: (name) => [...inScratch, ...added].findLast(({ key }) => key === name)?.value,
  };
}
