import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { Config } from '../contract/config.ts';
import { readText, writeDurably } from '../system/files.ts';
import type { Environment, Home } from '../system/home.ts';
import { localMachine } from '../system/local-machine.ts';
import type { Machine } from '../system/machine.ts';
import { startRunner, type Runner } from '../system/runner.ts';
import { createTurns, type Turns } from '../system/turns.ts';
import { openRecords, type Records } from './records/store.ts';
import { createJobs, type Jobs } from './runs/jobs.ts';
import { createSupervisors, type Supervisors } from './runs/supervisors.ts';

/** One worker's view of its machine and its data. Only one worker has a home open at a time. */
export interface Host {
  /** Kept on disk, so that it is the same after a restart, and in a new container on the same volume. */
  id: string;
  name: string;
  home: Home;
  config: Config;
  /** Names the Temporal server and namespace that this worker serves. */
  temporal: string;
  /** Set in every git process of this worker. */
  marker: string;
  machine: Machine;
  runner: Runner;
  records: Records;
  jobs: Jobs;
  supervisors: Supervisors;
  /** Turns on a repository that launches share, by its path. */
  repositories: Turns;
  /** Turns on a launch, by its id: a run is entered, or its work applied or removed, by one workflow at a time. */
  claims: Turns;
}

export interface HostOptions extends Pick<Host, 'home' | 'config' | 'temporal' | 'marker'> {
  env: Environment;
}

export async function openHost({ env, ...options }: HostOptions): Promise<Host> {
  const { home } = options;
  const runner = startRunner();
  return {
    ...options,
    id: await keptRandom(home.hostId, 6),
    name: hostname(),
    machine: { ...localMachine({ ...env }, home.sockets), run: runner.run },
    runner,
    records: openRecords(home),
    jobs: createJobs(),
    supervisors: createSupervisors(),
    repositories: createTurns(),
    claims: createTurns(),
  };
}

/** Abandons the work in hand without recording an outcome, and leaves scripts and agents running. */
export async function closeHost(host: Host): Promise<void> {
  await host.jobs.abandonAll();
  host.supervisors.hangUpAll();
  host.runner.close();
}

/** A random value that is made once and then read from its file. */
export async function keptRandom(path: string, bytes: number): Promise<string> {
  const kept = (await readText(path))?.trim();
  if (kept) return kept;
  const made = randomBytes(bytes).toString('hex');
  await writeDurably(path, `${made}\n`);
  return made;
}
