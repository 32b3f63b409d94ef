import { configuredVariableNames, type Config } from '../../contract/config.ts';
import type { Environment } from '../../system/home.ts';
import { filterEnvironment, secretsIn } from './filter.ts';

/** The worker's configuration, and its whole environment, including the variables that the configuration names. */
export interface WorkerSettings {
  config: Config;
  env: Environment;
}

/** The worker's environment without the variables that its configuration names, which hold tokens and secrets. */
export function withoutConfiguredVariables({ config, env }: WorkerSettings): Environment {
  const configured = configuredVariableNames(config);
  return filterEnvironment(env, (name) => !configured.includes(name));
}

/** The values in the worker's environment that are secret: by their name, or because the configuration names them. */
export function workerSecrets({ config, env }: WorkerSettings): string[] {
  return [...secretsIn(env), ...configuredVariableNames(config).map((name) => env[name]?.trim() ?? '')];
}
