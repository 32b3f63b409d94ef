import { basename, delimiter } from 'node:path';
import { REPAIR_PATH, type CredentialHelperPaths } from '../../agentctl/protocol.ts';
import type { Config } from '../../contract/config.ts';
import { parseForgeUrl, toHttpRepository, urlOf } from '../../contract/forge.ts';
import type { Environment } from '../../system/home.ts';
import { filterEnvironment, withoutForgeLogins } from '../env/filter.ts';
import { MANAGED_BLOCK, withGitConfig } from '../env/git-config.ts';
import { GIT_CONFIG_VARIABLES, type GitAuth } from './git-auth.ts';
import { describeSourceOf, type TokenSources } from './sources.ts';

interface ManagedAuthOptions {
  config: Config;
  tokens: Pick<TokenSources, 'credentialFor'>;
  /** The address of the launch's remote. */
  origin: string;
  installHelpers: () => Promise<CredentialHelperPaths>;
}

/** Makes git and `gh` request a token from the worker's broker each time they need one. */
export function managedAuth({ config, tokens, origin, installHelpers }: ManagedAuthOptions): GitAuth {
  const repository = parseForgeUrl(origin);
  const description = describeSourceOf(config, repository);
  return {
    description,
    async remoteAccess() {
      const paths = await installHelpers();
      return { applyTo: (env) => withHelper(env, paths), source: description };
    },
    async childEnvironment(machineEnv, launchEnv) {
      const paths = await installHelpers();
      return withShims(withHelper({ ...withoutForgeLogins(machineEnv), ...launchEnv }, paths), paths);
    },
    async cloneEnvironment(env, machineEnv) {
      const gitConfig = filterEnvironment(machineEnv, (name) => GIT_CONFIG_VARIABLES.includes(name));
      return withHelper({ ...env, ...gitConfig }, await installHelpers());
    },
    // An SSH URL on origin's host is fetched over HTTPS instead, so that the broker decides about access.
    submoduleUrl(url) {
      const web = toHttpRepository(url);
      return web && !parseForgeUrl(url) && web.host === repository?.host ? `${urlOf(web)}.git` : url;
    },
    apiToken: async (target, _, rights) => (await tokens.credentialFor({ repository: target, rights })).token,
  };
}

/** Makes agentctl's helper the only credential helper that git asks. */
function withHelper(env: Environment, { agentctl, lease }: CredentialHelperPaths): Environment {
  return {
    ...withGitConfig(env, MANAGED_BLOCK),
    SLIPWAY_AGENTCTL: agentctl,
    SLIPWAY_LEASE: lease,
    // Git reads this variable after `MANAGED_BLOCK`, so a helper in it would also be called, and told to store the
    // token.
    GIT_CONFIG_PARAMETERS: undefined,
    // If the helper is missing, it cannot tell git to quit, and git would try an askpass program. An empty value
    // prevents that, and also overrides core.askPass and SSH_ASKPASS.
    GIT_ASKPASS: '',
    GIT_TERMINAL_PROMPT: '0',
  };
}

/** Puts the shims first on PATH, and sets BASH_ENV so that bash restores them if a login profile replaces PATH. */
function withShims(env: Environment, { shims, bashEnv, ghConfig }: CredentialHelperPaths): Environment {
  const others = (env.PATH ?? '/usr/bin:/bin')
    .split(delimiter)
    .filter((folder) => folder !== shims && folder !== env.SLIPWAY_SHIMS);
  const isSlipwayBashEnv = env.SLIPWAY_SHIMS !== undefined && basename(env.BASH_ENV ?? '') === basename(bashEnv);
  const originalBashEnv = isSlipwayBashEnv
    ? env.SLIPWAY_BASH_ENV
    : env.BASH_ENV?.replace(
        /\$(\w+)|\$\{(\w+)\}/g,
        (_, bare?: string, braced?: string) => env[bare ?? braced ?? ''] ?? '',
      );
  return {
    ...env,
    PATH: [shims, ...others].join(delimiter).replace(/^([^:]*):$/, '$1'),
    SLIPWAY_SHIMS: shims,
    BASH_ENV: bashEnv,
    SLIPWAY_BASH_ENV: originalBashEnv || undefined,
    GH_CONFIG_DIR: ghConfig,
  };
}

/**
 * Makes the SCRIPT of a command like `sh -lc SCRIPT` begin by putting the shims back on PATH. A login profile may
 * replace PATH, and only bash reads BASH_ENV.
 */
export function withPathRepair(argv: string[], env: Environment): string[] {
  if (env.SLIPWAY_AGENTCTL === undefined || env.SLIPWAY_SHIMS === undefined) return argv;
  if (!/^(?:ba|da|a|k|z)?sh$/.test(basename(argv[0] ?? ''))) return argv;
  const scriptIndex = argv.findIndex(
    (arg, index) => index > 0 && !/^[-+]/.test(arg) && !/^[-+]\w*[oO]$/.test(argv[index - 1] ?? ''),
  );
  const flags = argv.slice(1, Math.max(scriptIndex, 1));
  const hasFlag = (letter: string) => flags.some((flag) => /^-\w+$/.test(flag) && flag.includes(letter));
  const isLogin = hasFlag('l') || flags.includes('--login');
  return isLogin && hasFlag('c') ? argv.with(scriptIndex, `${REPAIR_PATH}; ${argv[scriptIndex] ?? ''}`) : argv;
}
