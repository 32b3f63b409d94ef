import { LaunchFailure } from '../../contract/failure.ts';
import { isGithubCloud, normalizeHost, urlOf, type ForgeRepository } from '../../contract/forge.ts';
import type { Environment } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import { filterEnvironment, withoutWorkerVariables } from '../env/filter.ts';

const COMMAND_STALL_MS = 30_000;
const CLOUD_VARIABLES = ['GH_TOKEN', 'GITHUB_TOKEN'];
const ENTERPRISE_VARIABLES = ['GH_ENTERPRISE_TOKEN', 'GITHUB_ENTERPRISE_TOKEN'];

/** Finds the worker's API token for a host: in gh's variables, gh's stored login, or git's credential helpers. */
export async function findWorkerLogin(
  machine: Machine,
  repository: ForgeRepository,
  signal: AbortSignal,
): Promise<string> {
  const { host } = repository;
  const workerEnv = await machine.env();
  const names = variablesFor(host, workerEnv);
  // gh would give an enterprise token to any host, also when git calls it as a credential helper.
  const isForOtherHost = (name: string) =>
    [...CLOUD_VARIABLES, ...ENTERPRISE_VARIABLES].includes(name) && !names.includes(name);
  const env = {
    ...filterEnvironment(withoutWorkerVariables(workerEnv), (name) => !isForOtherHost(name)),
    GIT_TERMINAL_PROMPT: '0',
    GIT_ASKPASS: '',
  };
  const outputOf = async (argv: [string, ...string[]], input?: string) =>
    (await machine.run({ argv, input, env, signal, cwd: '/', stallMs: COMMAND_STALL_MS })).stdout;
  const token =
    names.map((name) => workerEnv[name]).find(Boolean) ??
    /^\S+(?=\n?$)/.exec(await outputOf(['gh', 'auth', 'token', '--hostname', host]))?.[0] ??
    /^password=(.+)$/m.exec(await outputOf(['git', 'credential', 'fill'], `url=${urlOf(repository)}\n\n`))?.[1];
  if (token !== undefined) return token;
  const variables = isGithubCloud(host) ? 'GH_TOKEN' : `GH_HOST=${host} and GH_ENTERPRISE_TOKEN`;
  throw new LaunchFailure('AUTH_FAILED', `The worker has no login for the API of ${host}.`, {
    hint: `Add a source for it under \`credentials\` in the worker's configuration. For GitHub, you can also run \`gh auth login\` as the worker's user, or set ${variables} for the worker.`,
  });
}

/** The variables whose token is meant for this host. Only GH_HOST says which host an enterprise token is for. */
function variablesFor(host: string, { GH_HOST = '' }: Environment): string[] {
  if (isGithubCloud(host)) return CLOUD_VARIABLES;
  return normalizeHost(GH_HOST) === host ? ENTERPRISE_VARIABLES : [];
}
