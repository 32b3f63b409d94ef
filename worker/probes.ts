import { encryptionKeys, readKeys } from '../client/encryption.ts';
import type { Config, CredentialSource } from '../contract/config.ts';
import { DISK_HINT, LaunchFailure } from '../contract/failure.ts';
import { profilesOf } from '../contract/profile.ts';
import { bytes, formatSize } from '../contract/size.ts';
import type { StorageSettings } from '../contract/storage.ts';
import { catalogueOf } from '../host/agents/catalogue.ts';
import { checkApp } from '../host/credentials/app.ts';
import { checkCredentials } from '../host/credentials/check.ts';
import { describeApiError } from '../host/credentials/github.ts';
import { describeSource } from '../host/credentials/sources.ts';
import { readToken, runTokenCommand } from '../host/credentials/tokens.ts';
import { tryExecutor } from '../host/operations/try-executor.ts';
import { connectStorage, withStorageDeadline } from '../host/storage/objects/storage.ts';
import { probeStorage } from '../host/storage/probe.ts';
import { freeBytes } from '../system/disk-reserve.ts';
import { findPrograms } from '../system/find-program.ts';
import type { Environment, Home } from '../system/home.ts';
import { localMachine } from '../system/local-machine.ts';
import { loadConfig } from './config.ts';

/** One check that `slipway doctor` runs. */
export interface Probe {
  name: string;
  /** Runs the check. Returns a description of what it found, or throws. */
  run: () => Promise<string>;
  /** If true, a failed check is an error. Otherwise it is a warning. */
  isRequired: boolean;
}

const STORAGE_PROBE_MS = 15_000;

/**
 * The checks of the configuration and of the agents, executors, credentials and secrets that it names, as a worker with
 * this environment would see them.
 */
export async function* probesOf(home: Home, env: Environment): AsyncGenerator<Probe> {
  const checkConfig = async () => {
    const loaded = await loadConfig(home);
    catalogueOf(loaded, home.config);
    await checkCredentials(loaded, env, home.config);
    return home.config;
  };
  yield { name: 'configuration', run: checkConfig, isRequired: true };
  const config = await loadConfig(home).catch(() => undefined);
  if (config) yield { name: 'disk', run: () => checkDisk(home, config), isRequired: true };
  const { storage } = config ?? {};
  if (storage) yield { name: 'storage', run: () => tryStorage(storage, env, home), isRequired: true };
  if (config) yield* agentProbes(config, env);
  if (config) yield* executorProbes(home, config, env);
  for (const source of config?.credentials ?? []) {
    yield { name: 'credentials', run: () => trySource(source, env), isRequired: true };
  }
  for (const name of config?.secrets ?? []) {
    const unset = new LaunchFailure('AUTH_FAILED', `${name} is not set.`, { hint: 'Set it for the worker.' });
    yield {
      name: 'secret',
      run: () => (env[name] ? Promise.resolve(`${name} is set.`) : Promise.reject(unset)),
      isRequired: false,
    };
  }
}

async function checkDisk(home: Home, { minFreeDisk }: Config): Promise<string> {
  const free = await freeBytes(home);
  if (free > 0 && free >= bytes(minFreeDisk)) return `${formatSize(free)} is free.`;
  const message = `Only ${formatSize(free)} is free, and a launch needs ${minFreeDisk} (\`minFreeDisk\`).`;
  throw new LaunchFailure('DISK_FULL', message, { hint: DISK_HINT });
}

async function tryStorage(settings: StorageSettings, env: Environment, home: Home): Promise<string> {
  const keys = readKeys(encryptionKeys(env));
  const service = await connectStorage(settings, env, keys, home);
  const probing = withStorageDeadline(service, STORAGE_PROBE_MS, (signal) => probeStorage(service, signal));
  return `${await probing.finally(service.close)} Objects are ${keys.size > 0 ? '' : 'not '}encrypted.`;
}

/** The built-in sandbox is required only if the configuration relies on it. */
function executorProbes(home: Home, config: Config, env: Environment): Probe[] {
  return [...profilesOf(config)].map(([name, profile]) => ({
    name: name in config.executors ? 'executor' : 'sandbox',
    run: () => tryExecutor({ home, config, env }, name, profile),
    isRequired: name in config.executors || name === config.untrusted,
  }));
}

function agentProbes(config: Config, env: Environment): Probe[] {
  let agents;
  try {
    agents = [...catalogueOf(config)].map(([name, agent]) => ({
      name,
      ...agent,
      path: findPrograms(agent.command[0] ?? '', env.PATH)[0],
    }));
  } catch {
    // The configuration probe has already reported this error.
    return [];
  }
  const probes = agents.flatMap(({ name, path, keys = [] }) => {
    const key = keys.find((variable) => env[variable]);
    const login = key
      ? `, with the key in ${key}`
      : keys.length > 0
        ? `, by its own login: a pull request needs ${keys[0] ?? ''}`
        : '';
    return path === undefined
      ? []
      : [{ name: 'agent', run: () => Promise.resolve(`${name} is ${path}${login}.`), isRequired: false }];
  });
  const missing = agents.filter(({ path }) => path === undefined).map(({ name }) => name);
  const failure = new LaunchFailure('AGENT_START_FAILED', `Not found on this host: ${missing.join(', ')}.`, {
    hint: 'A launch that names one of them says how to install it.',
  });
  const reportMissing = () => (probes.length > 0 ? Promise.resolve(failure.message) : Promise.reject(failure));
  return missing.length > 0 ? [...probes, { name: 'agent', run: reportMissing, isRequired: false }] : probes;
}

async function trySource(source: CredentialSource, env: Environment): Promise<string> {
  const { app, host, tokenCommand } = source;
  const subject = describeSource(source).replace('the', 'The');
  try {
    if (app) await checkApp(source, env);
    else if (tokenCommand === undefined) await readToken(source, env);
    else await runTokenCommand(tokenCommand, localMachine(env), { ...env, SLIPWAY_HOST: host, SLIPWAY_RIGHTS: 'read' });
    return `${subject} ${app ? 'is accepted' : 'gives a token'}.`;
  } catch (error) {
    throw new LaunchFailure('AUTH_FAILED', `${subject} ${app ? 'cannot log in: ' : ''}${describeApiError(error)}`, {
      hint: 'Fix its entry under `credentials`.',
    });
  }
}
