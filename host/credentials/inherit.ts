import { LaunchFailure } from '../../contract/failure.ts';
import { urlOf, type ForgeRepository } from '../../contract/forge.ts';
import type { Machine } from '../../system/machine.ts';
import { filterEnvironment, withoutWorkerVariables } from '../env/filter.ts';
import { GIT_CONFIG_VARIABLES, type GitAuth } from './git-auth.ts';
import type { TokenSources } from './sources.ts';

const SSH_VARIABLES = ['GIT_SSH', 'GIT_SSH_COMMAND', 'GIT_SSH_VARIANT'];
const LOGIN_COMMAND_STALL_MS = 30_000;

/** Uses the logins that the machine's user has. `workerHost` is asked for API tokens, which `tokens` then masks. */
export function inheritedAuth(workerHost: Machine, tokens: Pick<TokenSources, 'addMaskedToken'>): GitAuth {
  return {
    description: "the worker's own login",
    remoteAccess: () => Promise.resolve(undefined),
    childEnvironment: (machineEnv, launchEnv) => Promise.resolve({ ...machineEnv, ...launchEnv }),
    cloneEnvironment(env, machineEnv) {
      const names = [...GIT_CONFIG_VARIABLES, ...SSH_VARIABLES];
      return Promise.resolve({ ...env, ...filterEnvironment(machineEnv, (name) => names.includes(name)) });
    },
    submoduleUrl: (url) => url,
    async apiToken(repository, signal) {
      const token = await findWorkerLogin(workerHost, repository, signal);
      tokens.addMaskedToken(token);
      return token;
    },
  };
}

/** Tries gh's variables, then gh's stored login, then git's credential helpers. */
async function findWorkerLogin(machine: Machine, repository: ForgeRepository, signal: AbortSignal): Promise<string> {
  const workerEnv = await machine.env();
  const env = { ...withoutWorkerVariables(workerEnv), GIT_TERMINAL_PROMPT: '0', GIT_ASKPASS: '' };
  const outputOf = async (argv: [string, ...string[]], input?: string) =>
    (await machine.run({ argv, input, env, signal, cwd: '/', stallMs: LOGIN_COMMAND_STALL_MS })).stdout;
  const names =
    repository.host === 'github.com'
      ? ['GH_TOKEN', 'GITHUB_TOKEN']
      : ['GH_ENTERPRISE_TOKEN', 'GITHUB_ENTERPRISE_TOKEN'];
  const token =
    names.map((name) => workerEnv[name]).find(Boolean) ??
    /^\S+(?=\n?$)/.exec(await outputOf(['gh', 'auth', 'token', '--hostname', repository.host]))?.[0] ??
    /^password=(.+)$/m.exec(await outputOf(['git', 'credential', 'fill'], `url=${urlOf(repository)}\n\n`))?.[1];
  if (token !== undefined) return token;
  const message = `The worker has no login for the API of ${repository.host}. Nothing was pushed.`;
  throw new LaunchFailure('AUTH_FAILED', message, {
    hint: `Run \`gh auth login\` as the worker's user, or set ${names[0] ?? ''} for the worker.`,
  });
}
