import type { Config } from '../../contract/config.ts';
import { invalidRequest, LaunchFailure } from '../../contract/failure.ts';
import { spellingHint } from '../../contract/spelling.ts';
import { quoted } from '../../contract/text.ts';
import type { Environment } from '../../system/home.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import { RESTART_HINT } from './tokens.ts';

/** Refuses a request that names a secret which the worker's configuration does not list. */
export function requireAllowedSecrets(config: Pick<Config, 'secrets'>, field: string, names: string[] = []): void {
  const name = names.find((secret) => !config.secrets.includes(secret));
  if (name === undefined) return;
  const spelling = config.secrets.length > 0 ? `${spellingHint(name, config.secrets)} ` : '';
  throw invalidRequest(
    field,
    `${quoted(name)} is not one that this worker allows.`,
    `${spelling}List it under \`secrets\` in the worker's config.yaml, and restart the worker.`,
  );
}

/** The values of the secrets that a request names. Throws if one is unset, or no longer allowed. */
export function readRequestedSecrets({ config, env }: WorkerSettings, names: string[]): Environment {
  return Object.fromEntries(
    names.map((name) => {
      const isAllowed = config.secrets.includes(name);
      if (isAllowed && env[name]) return [name, env[name]];
      const problem = isAllowed ? 'is not set for the worker' : 'is no longer one that the worker allows';
      throw new LaunchFailure('AUTH_FAILED', `The secret ${name} ${problem}.`, { hint: RESTART_HINT });
    }),
  );
}
