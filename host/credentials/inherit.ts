import type { Machine } from '../../system/machine.ts';
import { filterEnvironment } from '../env/filter.ts';
import { GIT_CONFIG_VARIABLES, type GitAuth } from './git-auth.ts';
import type { TokenSources } from './sources.ts';
import { findWorkerLogin } from './worker-login.ts';

const SSH_VARIABLES = ['GIT_SSH', 'GIT_SSH_COMMAND', 'GIT_SSH_VARIANT'];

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
