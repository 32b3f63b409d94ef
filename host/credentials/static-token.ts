import { LaunchFailure } from '../../contract/failure.ts';
import { isGithubCloud, isSafeForTokens, parseForgeUrl, urlOf } from '../../contract/forge.ts';
import { remoteSettingsOf } from '../../contract/profile.ts';
import type { FullRequest } from '../../contract/request.ts';
import type { Environment } from '../../system/home.ts';
import { NO_HELPER, withGitConfig } from '../env/git-config.ts';
import type { RunState } from '../records/run-state.ts';
import type { GitAuth } from './git-auth.ts';
import { RESTART_HINT } from './tokens.ts';

/**
 * The variable that the run's executor profile takes its git token from (`gitTokenEnv`), if that applies to the run.
 */
export function staticTokenVariable({ record, request }: Pick<RunState, 'record' | 'request'>): string | undefined {
  return parseForgeUrl(request.repo) && request.credentials !== 'managed'
    ? remoteSettingsOf(record.remote?.profile).gitTokenEnv
    : undefined;
}

/**
 * Reads the token, and the only scheme and host that it may be sent to. Throws if the token is unset, or would be sent
 * over plain HTTP.
 */
export function readStaticToken(env: Environment, variable: string, { repo, executor }: FullRequest) {
  const token = env[variable]?.trim();
  const subject = `The variable ${variable} (the token of the executor ${executor})`;
  if (!token) throw new LaunchFailure('AUTH_FAILED', `${subject} is not set for the worker.`, { hint: RESTART_HINT });
  const repository = parseForgeUrl(repo);
  if (!repository || !isSafeForTokens(urlOf(repository))) {
    throw new LaunchFailure('AUTH_FAILED', `${subject} is not sent over plain HTTP.`, {
      hint: "Use the repository's https address.",
    });
  }
  return { token, site: `${repository.scheme}://${repository.host}` };
}

/**
 * Logs in to origin's host with the token in one of the worker's variables, and with nothing else. The variable is read
 * at each use, so that a launch can be inspected and removed without it.
 */
export function staticTokenAuth(inherited: GitAuth, workerEnv: Environment, variable: string, request: FullRequest) {
  const read = () => readStaticToken(workerEnv, variable, request);
  const description = `the variable ${variable}`;
  function withToken(env: Environment): Environment {
    const { token, site } = read();
    const helper = `!f() { [ "$1" != get ] || printf 'username=x-access-token\\npassword=%s\\n' "$${variable}"; }; f`;
    return { ...withGitConfig(env, [NO_HELPER, [`credential.${site}.helper`, helper]]), [variable]: token };
  }
  return {
    ...inherited,
    description,
    remoteAccess: () => Promise.resolve({ applyTo: withToken, source: description }),
    childEnvironment: (machineEnv, launchEnv) =>
      Promise.resolve({ ...withToken({ ...machineEnv, ...launchEnv }), ...ghVariables(read()), ...launchEnv }),
    apiToken: () => Promise.resolve(read().token),
  } satisfies GitAuth;
}

function ghVariables({ token, site }: { token: string; site: string }): Environment {
  const { host } = new URL(site);
  return isGithubCloud(host) ? { GH_TOKEN: token } : { GH_HOST: host, GH_ENTERPRISE_TOKEN: token };
}
