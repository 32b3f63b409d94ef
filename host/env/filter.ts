import type { Environment } from '../../system/home.ts';
import { withoutManagedBlock } from './git-config.ts';

/** All that a stranger's code gets of the worker's environment: where programs are, and how to reach the network. */
const ALLOWED = [
  /^(?:PATH|USER|LOGNAME|SHELL|TERM|COLORTERM|NO_COLOR|TMPDIR|TZ|LANG|LANGUAGE|LC_[A-Z]+|CI)$/,
  /^(?:https?|all|no)_proxy$/i,
  /^(?:SSL_CERT_FILE|SSL_CERT_DIR|NODE_EXTRA_CA_CERTS|CURL_CA_BUNDLE|REQUESTS_CA_BUNDLE|GIT_SSL_CAINFO|GIT_SSL_CAPATH)$/,
  /^(?:JAVA_HOME|GOROOT|RUSTUP_HOME|NVM_DIR|PYENV_ROOT|RBENV_ROOT|VOLTA_HOME|ASDF_DATA_DIR|DOTNET_ROOT|SDKROOT)$/,
];

const WORKER_ONLY = /^(?:TEMPORAL_.*|SLIPWAY_(?:GATEWAY_TOKEN|CODEC_TOKEN|ENCRYPTION_KEYS|AGENTCTL|LEASE))$/;

/** The ways in which git and the forges' tools log in as the worker's user. */
const FORGE_LOGIN =
  /^(?:(?:GH|GITHUB|GL|GLAB|GITLAB|GITEA|FORGEJO|BITBUCKET|GIT)_(?:\w+_)?(?:TOKEN|PAT|PASSWORD)|CI_JOB_TOKEN|AZURE_DEVOPS_EXT_PAT|SYSTEM_ACCESSTOKEN|SSH_AUTH_SOCK|SSH_AGENT_PID|SSH_ASKPASS|VSCODE_GIT_.*)$/;

/** Set where the worker was started from a git hook or alias. They would turn a child's git to another repository. */
const OTHER_REPOSITORY =
  /^GIT_(?:DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|NAMESPACE|PREFIX|QUARANTINE_PATH|SHALLOW_FILE|GRAFT_FILE)$/;

const SECRET_NAME = /TOKEN|SECRET|PASSWORD|PASSWD|_PAT$|_KEY$|APIKEY|KEY_DATA$/i;
const URL_PASSWORD = /^(?:[\w+.-]+:\/\/)?[^/:@\s]*:([^/@\s]+)@/;
const SHORTEST_SECRET = 8;
/** Such as "postgres": masking it would garble ordinary output, and give it away. */
const PLAIN_WORD = /^[a-z]{1,11}$/;

export function allowListed(env: Environment): Environment {
  return filterEnvironment(env, (name, value) => isAllowed(name) && !URL_PASSWORD.test(value));
}

/** A child can read what agentctl started with. It reaches no network, and extra certificates double Node's start-up. */
export function agentctlEnvironment(env: Environment): Environment {
  return filterEnvironment(allowListed(env), (name) => name !== 'NODE_EXTRA_CA_CERTS');
}

/** The names that the allow-list has, but whose values hold a password. */
export function withheldVariables(env: Environment): string[] {
  const allowed = allowListed(env);
  return Object.keys(filterEnvironment(env, (name) => isAllowed(name) && !(name in allowed)));
}

function isAllowed(name: string): boolean {
  return ALLOWED.some((allowed) => allowed.test(name));
}

/** The worker's environment, less what is the worker's alone. */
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
    .filter((secret) => secret.length >= SHORTEST_SECRET && !PLAIN_WORD.test(secret));
}

export function filterEnvironment(env: Environment, isKept: (name: string, value: string) => boolean): Environment {
  return Object.fromEntries(Object.entries(env).filter(([name, value]) => value !== undefined && isKept(name, value)));
}
