import type { Environment } from '../../system/home.ts';
import { withoutManagedBlock } from './git-config.ts';

/** The only variables of the worker's that untrusted code gets: where programs are, and how to reach the network. */
const ALLOWED = [
  /^(?:PATH|USER|LOGNAME|SHELL|TERM|COLORTERM|NO_COLOR|TMPDIR|TZ|LANG|LANGUAGE|LC_[A-Z]+|CI)$/,
  /^(?:https?|all|no)_proxy$/i,
  /^(?:SSL_CERT_FILE|SSL_CERT_DIR|NODE_EXTRA_CA_CERTS|CURL_CA_BUNDLE|REQUESTS_CA_BUNDLE|GIT_SSL_CAINFO|GIT_SSL_CAPATH)$/,
  /^(?:JAVA_HOME|GOROOT|RUSTUP_HOME|NVM_DIR|PYENV_ROOT|RBENV_ROOT|VOLTA_HOME|ASDF_DATA_DIR|DOTNET_ROOT|SDKROOT)$/,
];

const WORKER_ONLY = /^(?:TEMPORAL_.*|SLIPWAY_(?:GATEWAY_TOKEN|CODEC_TOKEN|ENCRYPTION_KEYS|AGENTCTL|LEASE))$/;

/** Variables with which git and the forges' tools authenticate as the worker's user. */
const FORGE_LOGIN =
  /^(?:(?:GH|GITHUB|GL|GLAB|GITLAB|GITEA|FORGEJO|BITBUCKET|GIT)_(?:\w+_)?(?:TOKEN|PAT|PASSWORD)|CI_JOB_TOKEN|AZURE_DEVOPS_EXT_PAT|SYSTEM_ACCESSTOKEN|SSH_AUTH_SOCK|SSH_AGENT_PID|SSH_ASKPASS|VSCODE_GIT_.*)$/;

/** Set if the worker was started from a git hook or alias. They would point a child's git at another repository. */
const OTHER_REPOSITORY =
  /^GIT_(?:DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|NAMESPACE|PREFIX|QUARANTINE_PATH|SHALLOW_FILE|GRAFT_FILE)$/;

const SECRET_NAME = /TOKEN|SECRET|PASSWORD|PASSWD|_PAT$|_KEY$|APIKEY|KEY_DATA$/i;
const URL_PASSWORD = /^(?:[\w+.-]+:\/\/)?[^/:@\s]*:([^/@\s]+)@/;
const MIN_SECRET_CHARACTERS = 8;
/** A value such as "postgres" is not masked: that would garble ordinary output, and so reveal the value. */
const PLAIN_WORD = /^[a-z]{1,11}$/;

/** The variables that untrusted code may get: those on the allow-list, unless the value is a URL with a password. */
export function allowListed(env: Environment): Environment {
  return filterEnvironment(env, (name, value) => isAllowed(name) && !URL_PASSWORD.test(value));
}

/**
 * The environment that agentctl starts with. It is allow-listed, because agentctl's children can read it.
 * NODE_EXTRA_CA_CERTS is dropped too: it doubles Node's start-up time, and agentctl does not use the network.
 */
export function agentctlEnvironment(env: Environment): Environment {
  return filterEnvironment(allowListed(env), (name) => name !== 'NODE_EXTRA_CA_CERTS');
}

/** The names of the variables that are on the allow-list, but are withheld because their values hold a password. */
export function withheldVariables(env: Environment): string[] {
  const allowed = allowListed(env);
  return Object.keys(filterEnvironment(env, (name) => isAllowed(name) && !(name in allowed)));
}

function isAllowed(name: string): boolean {
  return ALLOWED.some((allowed) => allowed.test(name));
}

/** Removes the variables that are meant only for the worker, and the credential helper of any enclosing launch. */
export function withoutWorkerVariables(env: Environment): Environment {
  return withoutManagedBlock(filterEnvironment(env, (name) => !WORKER_ONLY.test(name) && !OTHER_REPOSITORY.test(name)));
}

export function withoutForgeLogins(env: Environment): Environment {
  return filterEnvironment(env, (name) => !FORGE_LOGIN.test(name));
}

/** The values in an environment that look like secrets, to be masked wherever they are printed. */
export function secretsIn(env: Environment): string[] {
  return Object.entries(env)
    .map(([name, value = '']) => (SECRET_NAME.test(name) ? value : (URL_PASSWORD.exec(value)?.[1] ?? '')))
    .filter((secret) => secret.length >= MIN_SECRET_CHARACTERS && !PLAIN_WORD.test(secret));
}

/** Whether a variable's name is among these patterns, in which a trailing `*` matches any suffix. */
export function matchesAny(patterns: string[], name: string): boolean {
  return patterns.some((pattern) => (pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern));
}

export function filterEnvironment(env: Environment, isKept: (name: string, value: string) => boolean): Environment {
  return Object.fromEntries(Object.entries(env).filter(([name, value]) => value !== undefined && isKept(name, value)));
}
