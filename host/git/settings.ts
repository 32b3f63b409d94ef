import type { Environment } from '../../system/home.ts';
import { filterEnvironment, withoutWorkerVariables } from '../env/filter.ts';
import { withGitConfig, type ConfigEntry } from '../env/git-config.ts';

/** The variable that marks a worker's git processes. */
export const WORKER_MARKER = 'SLIPWAY_WORKER';

/** Git's variables that say how to reach a remote, or where the configuration is that does. */
const WAYS_TO_A_REMOTE = /^GIT_(?:SSH|SSL_|PROXY_|HTTP_|CONFIG_|ALLOW_PROTOCOL$)/;

/** These hold over the host's and the repository's configuration. */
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
  // A pack arrives whole or not at all. Loose objects could leave a commit without its files.
  'fetch.unpackLimit': '1',
  'submodule.recurse': 'false',
};

export function configArguments(config: Record<string, string>): string[] {
  return Object.entries({ ...OVERRIDES, ...config }).flatMap(([key, value]) => ['-c', `${key}=${value}`]);
}

/** With `hasHostConfig`, git can reach a remote as the host does. Without, it has no global or system settings at all. */
export function gitEnvironment(env: Environment, hasHostConfig: boolean): Environment {
  const isKept = (name: string) =>
    !name.startsWith('GIT_') || name === 'GIT_EXEC_PATH' || (hasHostConfig && WAYS_TO_A_REMOTE.test(name));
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
    // Failures are sorted by git's English messages.
    LC_ALL: 'C',
    LANGUAGE: undefined,
  };
}

/** For an address that a stranger chose. A helper, a header, a client certificate and ~/.netrc can each log in. */
export function anonymousEnvironment(env: Environment, settings: ConfigEntry[]): Environment {
  const trust = filterEnvironment(env, (name) => /^GIT_(?:SSL_(?:CAINFO|CAPATH|NO_VERIFY)$|PROXY_SSL_)/.test(name));
  const route = settings.flatMap(([key, value]): ConfigEntry[] =>
    /^protocol\.|^http\.(?:proxy|ssl(?:cainfo|capath|verify|backend)$)/.test(key)
      ? [[key, value.replace(/^~(?=\/)/, env.HOME ?? '')]]
      : [],
  );
  const plain = { ...gitEnvironment(env, false), ...trust, HOME: '/dev/null', NETRC: undefined };
  return withGitConfig(plain, [...route, ['protocol.ssh.allow', 'never']]);
}

/** For reflogs and Slipway's own commits. Without a name, git would look the host up in DNS. */
export function identityEnvironment({ name, email } = { name: 'Slipway', email: 'slipway@localhost' }): Environment {
  return { GIT_AUTHOR_NAME: name, GIT_AUTHOR_EMAIL: email, GIT_COMMITTER_NAME: name, GIT_COMMITTER_EMAIL: email };
}

/** A section of a git configuration file, with its values quoted. */
export function configSection(name: string, subsection: string | undefined, values: Record<string, string>): string {
  const lines = Object.entries(values).map(([key, value]) => `\t${key} = ${gitQuoted(value)}\n`);
  return `[${name}${subsection === undefined ? '' : ` ${gitQuoted(subsection)}`}]\n${lines.join('')}`;
}

/** A value or a path as git reads it in double quotes. */
export function gitQuoted(text: string): string {
  return `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;
}
