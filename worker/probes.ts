import type { CredentialSource } from '../contract/config.ts';
import { LaunchFailure } from '../contract/failure.ts';
import { tryApp } from '../host/credentials/app.ts';
import { checkCredentials } from '../host/credentials/check.ts';
import { describeApiError } from '../host/credentials/github.ts';
import { describeSource } from '../host/credentials/sources.ts';
import { askCommand, readToken } from '../host/credentials/tokens.ts';
import type { Environment, Home } from '../system/home.ts';
import { localMachine } from '../system/local-machine.ts';
import { loadConfig } from './config.ts';

/** One thing for `doctor` to try. `look` says what it found, or throws. */
export interface Probe {
  name: string;
  look: () => Promise<string>;
  /** Whether its failure is more than a warning. */
  isNeeded: boolean;
}

/** The configuration, and then all that it leads to, as a worker with this environment would find them. */
export async function* probesOf(home: Home, env: Environment): AsyncGenerator<Probe> {
  const look = async () => checkCredentials(await loadConfig(home), env, home.config).then(() => home.config);
  yield { name: 'configuration', look, isNeeded: true };
  const config = await loadConfig(home).catch(() => undefined);
  for (const source of config?.credentials ?? []) {
    yield { name: 'credentials', look: () => trySource(source, env), isNeeded: true };
  }
  for (const name of config?.secrets ?? []) {
    const unset = new LaunchFailure('AUTH_FAILED', `${name} is not set.`, { hint: 'Set it for the worker.' });
    yield {
      name: 'secret',
      look: () => (env[name] ? Promise.resolve(`${name} is set.`) : Promise.reject(unset)),
      isNeeded: false,
    };
  }
}

async function trySource(source: CredentialSource, env: Environment): Promise<string> {
  const { app, host, tokenCommand } = source;
  const subject = describeSource(source).replace('the', 'The');
  try {
    if (app) await tryApp(source);
    else if (tokenCommand === undefined) await readToken(source, env);
    else await askCommand(tokenCommand, localMachine(env), { ...env, SLIPWAY_HOST: host, SLIPWAY_RIGHTS: 'read' });
    return `${subject} ${app ? 'is accepted' : 'gives a token'}.`;
  } catch (error) {
    throw new LaunchFailure('AUTH_FAILED', `${subject} ${app ? 'cannot log in: ' : ''}${describeApiError(error)}`, {
      hint: 'Mend its entry under `credentials`.',
    });
  }
}
