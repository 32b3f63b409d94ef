import type { Environment } from '../../system/home.ts';
import { filterEnvironment, secretsIn } from '../env/filter.ts';
import { remoteLogFile, type RemoteLog, type RemoteLogs } from './remote-logs.ts';

/** How the output of one agentctl's processes reaches the launch's log on the worker's host. */
export interface ProcessOutput {
  /** The file that agentctl appends to. */
  logFile: string;
  /** The values that agentctl must mask for a process. `requestEnv` holds the variables that the request set openly. */
  secretsFor: (env: Environment, requestEnv: Environment) => string[];
  /** Makes the folder of `logFile`, if agentctl does not. */
  prepare?: () => Promise<void>;
  /** Keeps the launch's log up to date from now on. */
  follow: () => void;
  /** Completes the launch's log, once nothing writes to `logFile` any more. */
  finish: () => Promise<void>;
}

/** On the worker's host, agentctl writes to the launch's log itself. */
export function directOutput(logFile: string, secrets: () => string[]): ProcessOutput {
  return { logFile, secretsFor: secrets, follow: () => undefined, finish: () => Promise.resolve() };
}

/**
 * A remote agentctl writes a file on its own machine, also while no worker is connected, and the worker copies that.
 */
export function copiedOutput(logs: RemoteLogs, source: RemoteLog, secrets: () => string[]): ProcessOutput {
  return {
    logFile: remoteLogFile(source.folder),
    // A remote machine is told only the secrets that the process has in its environment anyway.
    secretsFor(env, requestEnv) {
      const values = Object.values(env).join('\0');
      const machineSecrets = secretsIn(filterEnvironment(env, (name) => !(name in requestEnv)));
      return [...secrets().filter((secret) => values.includes(secret)), ...machineSecrets];
    },
    follow() {
      logs.follow(source);
    },
    finish: () => logs.finish(source),
  };
}

/** A turn's or a check's remote agentctl appends to the file of its run's, because only one file is copied at a time. */
export function sharedOutput(logs: RemoteLogs, source: RemoteLog, secrets: () => string[]): ProcessOutput {
  return {
    ...copiedOutput(logs, source, secrets),
    prepare: () => source.machine.makeFolder(source.folder),
    finish: () => Promise.resolve(),
  };
}
