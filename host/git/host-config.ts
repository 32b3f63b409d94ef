import { join } from 'node:path';
import type { FailureCode } from '../../contract/failure-codes.ts';
import type { Machine } from '../../system/machine.ts';
import { filterEnvironment, secretsIn } from '../env/filter.ts';
import { withGitConfig, type ConfigEntry } from '../env/git-config.ts';
import { gitFailure } from './failure.ts';
import { splitZ } from './paths.ts';
import { gitEnvironment } from './settings.ts';

/** One line of git's configuration. */
export interface Setting {
  /** With the section and the last part in lower case. */
  key: string;
  value: string;
  /** Such as `global` or `local`. A file that is included has the scope of the file that includes it. */
  scope: string;
  /** The file that it is in. */
  origin: string;
}

type UserGitConfig = Record<string, string> & { 'core.excludesFile': string };

/** Questions about the git configuration of the machine's user. Git answers them, so includes and overrides count. */
export function openHostConfig(machine: Machine, defaultErrorCode: FailureCode, signal: AbortSignal | undefined) {
  /** Runs git as the user would in `cwd`. Empty if git has no answer, unless `mustSucceed` makes that an error. */
  async function query(cwd: string, args: string[], entries: ConfigEntry[] = [], mustSucceed = false): Promise<string> {
    const machineEnv = await machine.env();
    const identity = filterEnvironment(machineEnv, (name) => /^GIT_(?:AUTHOR|COMMITTER)_(?:NAME|EMAIL)$/.test(name));
    const env = { ...gitEnvironment(machineEnv, true), ...identity };
    const argv = ['git', '-c', `safe.directory=${cwd}`, '-c', 'safe.bareRepository=all', ...args] as const;
    const result = await machine.run({
      argv,
      cwd,
      env: entries.length > 0 ? withGitConfig(env, entries) : env,
      signal,
    });
    if (result.status === 0 || (!mustSucceed && typeof result.status === 'number')) return result.stdout.trim();
    throw gitFailure(result, { what: 'git config', defaultErrorCode, isRemote: false, secrets: secretsIn(machineEnv) });
  }

  const readEntries = async (...args: string[]) => splitZ(await query('/', ['config', '-z', ...args])).map(parseEntry);

  async function user(cwd = '/', role: 'AUTHOR' | 'COMMITTER' = 'AUTHOR', entries: ConfigEntry[] = []) {
    const ident = await query(cwd, ['-c', 'user.useConfigOnly=true', 'var', `GIT_${role}_IDENT`], entries);
    const [, name, email] = /^(.*) <(.*)> /.exec(ident) ?? [];
    return name === undefined || email === undefined ? undefined : { name, email };
  }

  return {
    /** The `http.*` settings that apply to a URL. */
    httpSettings: (url: string) => readEntries('--get-urlmatch', 'http', url),
    protocolSettings: () => readEntries('--get-regexp', '^protocol\\.'),
    /** Applies the `url.<base>.insteadOf` rules to a URL. */
    rewriteUrl: async (url: string) => (await query('/', ['ls-remote', '--get-url', '--', url])) || url,
    /** The identity that the user's git has in the repository at `cwd`, or by default outside any. */
    user,
    /** Every setting that applies in the repository at `cwd`, in git's order, if git is also given `entries`. */
    async listSettings(cwd: string, entries: ConfigEntry[] = []): Promise<Setting[]> {
      const listing = await query(cwd, ['config', '-z', '--list', '--show-scope', '--show-origin'], entries, true);
      return [...listing.matchAll(/([^\0]+)\0([^\0]+)\0([^\0]+)\0/g)].map(([, scope = '', origin = '', entry = '']) => {
        const [key, value] = parseEntry(entry);
        return { key, value, scope, origin };
      });
    },
    hooksFolder: (checkout: string) => query(checkout, ['rev-parse', '--path-format=absolute', '--git-path', 'hooks']),
    /** The settings that decide which files in a checkout are ignored, and what counts as a change. */
    async userConfig(cwd: string): Promise<UserGitConfig> {
      const { XDG_CONFIG_HOME, HOME = '/' } = await machine.env();
      const keys = '^core\\.(excludesfile|autocrlf|eol|filemode|symlinks)$';
      const listing = await query(cwd, ['config', '-z', '--path', '--get-regexp', keys]);
      const { 'core.excludesfile': excludesFile, ...rest } = Object.fromEntries(splitZ(listing).map(parseEntry));
      const defaultFile = join(XDG_CONFIG_HOME || join(HOME, '.config'), 'git/ignore');
      return { ...rest, 'core.excludesFile': excludesFile || defaultFile };
    },
  };
}

/** A key with no value is a boolean that is true. */
function parseEntry(entry: string): ConfigEntry {
  return [entry.replace(/\n.*/s, ''), /\n(.*)/s.exec(entry)?.[1] ?? 'true'];
}
