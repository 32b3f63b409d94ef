import type { ForgeRepository } from '../../contract/forge.ts';
import type { Environment } from '../../system/home.ts';
import type { RemoteAccess } from '../git/git.ts';

/**
 * How one run logs in to its remote: as the worker's user (`inherit`), by the broker (`managed`), or by a static token.
 */
export interface GitAuth {
  /**
   * What Slipway's own git needs to reach the remote. Undefined where the machine's git configuration is used as it is.
   */
  remoteAccess: () => Promise<RemoteAccess | undefined>;
  /**
   * The environment of a trusted child process: the machine's variables, the credentials, and the launch's variables.
   */
  childEnvironment: (machineEnv: Environment, launchEnv: Environment) => Promise<Environment>;
  /**
   * Adds to a pull request's environment what its prepare script needs to clone. That is never a token or an SSH agent.
   */
  cloneEnvironment: (env: Environment, machineEnv: Environment) => Promise<Environment>;
  /** The URL at which to fetch a submodule, so that these credentials apply to it. */
  submoduleUrl: (url: string) => string;
  /** A token for the forge's API, with the right to work on pull requests, or to set a commit status. */
  apiToken: (repository: ForgeRepository, signal: AbortSignal, rights: 'write' | 'status') => Promise<string>;
  /** Where the tokens come from, for failure messages. */
  description: string;
}

/**
 * The variables that lead git to the machine's configuration, and so to its proxy, certificates and credential helpers.
 */
export const GIT_CONFIG_VARIABLES = ['HOME', 'XDG_CONFIG_HOME', 'GIT_CONFIG_GLOBAL'];
