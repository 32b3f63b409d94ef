import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { variablesIn, type Config } from '../contract/config.ts';
import { readText, writeDurably } from '../system/files.ts';
import type { Environment, Home } from '../system/home.ts';
import { localMachine } from '../system/local-machine.ts';
import type { Machine } from '../system/machine.ts';
import { startRunner, type Runner } from '../system/runner.ts';
import { createKeyedMutex, type KeyedMutex } from '../system/keyed-mutex.ts';
import { createCache, type Cache } from './cache/usage.ts';
import { createRounds, type Rounds } from './cache/request-coalescer.ts';
import { brokerFor } from './credentials/broker.ts';
import { openSources, type Grant, type Sources } from './credentials/sources.ts';
import { secretsIn, select } from './env/filter.ts';
import type { Mirror, Upstream } from './cache/mirrors.ts';
import { createMetrics, type Metrics } from './runtime/metrics.ts';
import { openRecords, type Records } from './records/store.ts';
import { createLinks, type Links } from './machines/links.ts';
import { createRemoteLogs, type RemoteLogs } from './processes/remote-logs.ts';
import { createRoom, type Room } from './lifecycle/capacity.ts';
import { createJobs, type Jobs } from './runtime/jobs.ts';
import { createSupervisors, type Supervisors } from './processes/connections.ts';
import { createShelf, type Shelf } from './spares/pool.ts';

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
  env: Environment;
  /** The same, less the variables that the configuration names. This is the machine's. */
  plainEnv: Environment;
  machine: Machine;
  sources: Sources;
  /** What a push may have while it lasts, by the folder of its agentctl. */
  loans: Map<string, Grant[]>;
  /** The values that are masked wherever they are printed. */
  secrets(): string[];
  runner: Runner;
  records: Records;
  jobs: Jobs;
  supervisors: Supervisors;
  links: Links;
  remoteLogs: RemoteLogs;
  /** Turns on a repository that launches share, by its path. */
  repositories: KeyedMutex;
  /** Turns on a launch, by its id: a run is entered, or its work applied or removed, by one workflow at a time. */
  claims: KeyedMutex;
  cache: Cache;
  /** Fetches into mirrors, which launches share. */
  fetches: Rounds<Upstream, Mirror>;
  /** By run: the look at origin that `provision` began for `clone`. */
  looksAhead: Map<string, Promise<Mirror>>;
  shelf: Shelf;
  room: Room;
  metrics: Metrics;
  log: Log;
}

/** `launch` among the facts is the id of the launch that the line is about. */
export type Log = (level: 'debug' | 'info' | 'warn', message: string, facts?: Record<string, unknown>) => void;

type Given = Pick<Host, 'home' | 'config' | 'temporal' | 'marker' | 'env' | 'log'>;

/** A shorter value would garble ordinary output. */
const SHORTEST_MASKED = 4;

export async function openHost(options: Given): Promise<Host> {
  const { home, config } = options;
  const env = { ...options.env };
  const named = variablesIn(config);
  const id = await keptRandom(home.hostId, 6);
  const runner = startRunner();
  const plainEnv = select(env, (name) => !named.includes(name));
  const run: Machine['run'] = async (command) => {
    const ran = await runner.run(command);
    // A service manager may signal every process at once. A git that was ended so has not failed.
    if (ran.status === 'killed' && host.room.isDraining()) void host.jobs.abandonAll();
    command.signal?.throwIfAborted();
    return ran;
  };
  const machine = { ...localMachine(plainEnv, { sockets: home.sockets }), run };
  const records = openRecords(home);
  const sources = openSources(config, machine, env);
  const fixed = [...secretsIn(env), ...named.map((name) => env[name]?.trim() ?? '')];
  const repositories = createKeyedMutex();
  const host: Host = {
    ...options,
    id,
    name: hostname(),
    env,
    machine,
    sources,
    loans: new Map(),
    secrets: () => [...new Set([...fixed, ...sources.seen()])].filter(({ length }) => length >= SHORTEST_MASKED),
    runner,
    plainEnv,
    records,
    links: createLinks(
      { ...options, id, machine, plainEnv },
      (launch) => records.openRuns.get(launch)?.plan !== undefined,
    ),
    remoteLogs: createRemoteLogs(home),
    jobs: createJobs(),
    supervisors: createSupervisors((folder) => brokerFor(host, folder)),
    repositories,
    claims: createKeyedMutex(),
    cache: createCache(),
    fetches: createRounds(repositories),
    looksAhead: new Map(),
    shelf: createShelf(),
    room: createRoom(config, home, records),
    metrics: createMetrics(),
  };
  return host;
}

/** Abandons the work in hand without recording an outcome, and leaves scripts and agents running. */
export async function closeHost(host: Host): Promise<void> {
  await host.jobs.abandonAll();
  host.supervisors.hangUpAll();
  host.links.closeAll();
  await host.remoteLogs.leaveAll();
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
