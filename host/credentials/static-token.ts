import { LaunchFailure } from '../../contract/failure.ts';
import { isGithubCloud, isSafeForTokens, onForge, urlOf } from '../../contract/forge.ts';
import type { Environment } from '../../system/home.ts';
import type { Run } from '../context/run-context.ts';
import { NO_HELPER, withGitConfig } from '../env/git-config.ts';
import { RESTART_HINT } from './tokens.ts';

export interface PlainToken {
  variable: string;
  token: string;
  /** The only scheme and host that it is given for. */
  site: string;
}

/** The token that the run's profile has in place of a lease, if it has one. */
export function plainTokenOf({ host, record, request }: Run): PlainToken | undefined {
  const variable = record.remote?.profile.gitTokenEnv;
  const repository = onForge(request.repo);
  if (variable === undefined || !repository || request.credentials === 'managed') return undefined;
  const token = host.env[variable]?.trim();
  const subject = `The variable ${variable} (the token of the executor ${request.executor})`;
  if (!token) throw new LaunchFailure('AUTH_FAILED', `${subject} is not set for the worker.`, { hint: RESTART_HINT });
  if (!isSafeForTokens(urlOf(repository))) {
    throw new LaunchFailure('AUTH_FAILED', `${subject} is not sent over plain HTTP.`, {
      hint: "Use the repository's https address.",
    });
  }
  return { variable, token, site: `${repository.scheme}://${repository.host}` };
}

/** Has git log in to origin's host with that token alone. */
export function withPlainToken(env: Environment, { variable, token, site }: PlainToken): Environment {
  const helper = `!f() { [ "$1" != get ] || printf 'username=x-access-token\\npassword=%s\\n' "$${variable}"; }; f`;
  return { ...withGitConfig(env, [NO_HELPER, [`credential.${site}.helper`, helper]]), [variable]: token };
}

export function ghLogin({ token, site }: PlainToken): Environment {
  const { host } = new URL(site);
  return isGithubCloud(host) ? { GH_TOKEN: token } : { GH_HOST: host, GH_ENTERPRISE_TOKEN: token };
}
