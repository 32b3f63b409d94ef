import type { Environment } from '../../system/home.ts';
import { filterEnvironment, withoutWorkerVariables } from '../env/filter.ts';
import { withGitConfig, type ConfigEntry } from '../env/git-config.ts';

/** The variable that marks a worker's git processes. */
export const WORKER_MARKER = 'SLIPWAY_WORKER';

/** Git's variables that configure how a remote is reached, or that locate or supply such configuration. */
const REMOTE_VARIABLES = /^GIT_(?:SSH|SSL_|PROXY_|HTTP_|CONFIG_|ALLOW_PROTOCOL$)/;

/** These settings override the host's and the repository's configuration. */
const OVERRIDES = {
  'core.hooksPath': '/dev/null',
  'core.fsmonitor': 'false',
  'core.askPass': '',
  'core.attributesFile': '/dev/null',
  'core.excludesFile': '/dev/null',
  'core.autocrlf': 'false',
  'core.splitIndex': 'false',
  'core.sharedRepository': 'false',
  'checkout.workers': '0',
  'color.ui': 'never',
  'credential.interactive': 'never',
  'gc.auto': '0',
  'maintenance.auto': 'false',
  'clone.rejectShallow': 'false',
  'fetch.bundleURI': '',
  'fetch.fsckObjects': 'false',
  'fetch.pruneTags': 'false',
  'fetch.recurseSubmodules': 'no',
  'fetch.writeCommitGraph': 'false',
  // Always keep fetched objects as a pack, which is written atomically. With loose objects, an interrupted fetch could
  // leave a commit without its files.
  'fetch.unpackLimit': '1',
  'submodule.recurse': 'false',
};

/** The `-c` arguments for a git command: `OVERRIDES`, plus `config`, which takes precedence. */
export function configArguments(config: Record<string, string>): string[] {
  return Object.entries({ ...OVERRIDES, ...config }).flatMap(([key, value]) => ['-c', `${key}=${value}`]);
}

/**
 * The environment for a git command. With `hasHostConfig`, git can reach a remote as the host's git does. Without it,
 * git reads no global or system configuration.
 */
export function gitEnvironment(env: Environment, hasHostConfig: boolean): Environment {
  const isKept = (name: string) =>
    !name.startsWith('GIT_') || name === 'GIT_EXEC_PATH' || (hasHostConfig && REMOTE_VARIABLES.test(name));
  return {
    ...filterEnvironment(withoutWorkerVariables(env), isKept),
    ...(!hasHostConfig && { GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' }),
    GIT_ATTR_NOSYSTEM: '1',
    GIT_NO_REPLACE_OBJECTS: '1',
    // A partial clone would otherwise run whatever its configuration names, to fetch a missing object.
    GIT_NO_LAZY_FETCH: '1',
    GIT_OPTIONAL_LOCKS: '0',
    GIT_DEFAULT_REF_FORMAT: 'files',
    GIT_TERMINAL_PROMPT: '0',
    GCM_INTERACTIVE: 'never',
    SSH_ASKPASS: undefined,
    SSH_ASKPASS_REQUIRE: 'never',
    // Failures are classified by git's English messages.
    LC_ALL: 'C',
    LANGUAGE: undefined,
  };
}

/**
 * The environment for fetching from an untrusted URL. It keeps the proxy, certificate and protocol settings, and drops
 * everything that can authenticate: credential helpers, headers, client certificates and ~/.netrc.
 */
export function anonymousEnvironment(env: Environment, settings: ConfigEntry[]): Environment {
  const tlsEnv = filterEnvironment(env, (name) => /^GIT_(?:SSL_(?:CAINFO|CAPATH|NO_VERIFY)$|PROXY_SSL_)/.test(name));
  const networkConfig = settings.flatMap(([key, value]): ConfigEntry[] =>
    /^protocol\.|^http\.(?:proxy|ssl(?:cainfo|capath|verify|backend)$)/.test(key)
      ? [[key, value.replace(/^~(?=\/)/, env.HOME ?? '')]]
      : [],
  );
  const anonymous = { ...gitEnvironment(env, false), ...tlsEnv, HOME: '/dev/null', NETRC: undefined };
  return withGitConfig(anonymous, [...networkConfig, ['protocol.ssh.allow', 'never']]);
}

/** The identity for reflogs and Slipway's own commits. Without an identity, git would look up the host name in DNS. */
export function identityEnvironment({ name, email } = { name: 'Slipway', email: 'slipway@localhost' }): Environment {
  return { GIT_AUTHOR_NAME: name, GIT_AUTHOR_EMAIL: email, GIT_COMMITTER_NAME: name, GIT_COMMITTER_EMAIL: email };
}

/** A section of a git configuration file, with its values quoted. */
export function configSection(name: string, subsection: string | undefined, values: Record<string, string>): string {
  const lines = Object.entries(values).map(([key, value]) => `\t${key} = ${gitQuoted(value)}\n`);
  return `[${name}${subsection === undefined ? '' : ` ${gitQuoted(subsection)}`}]\n${lines.join('')}`;
}

/** Puts a value or a path in double quotes, with git's escapes. */
export function gitQuoted(text: string): string {
  return `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;
}
