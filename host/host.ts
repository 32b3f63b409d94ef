// Creates the services of one worker, from the lowest layer to the highest. Nothing in host/ imports this file.
import { hostname } from 'node:os';
import { messageOf } from '../contract/failure.ts';
import type { Home } from '../system/home.ts';
import { createKeyedMutex } from '../system/keyed-mutex.ts';
import { launchName } from '../system/launch-name.ts';
import { localMachine } from '../system/local-machine.ts';
import { startRunner } from '../system/runner.ts';
import { agentVariablesOf, catalogueOf } from './agents/catalogue.ts';
import { modelRoutesOf } from './agents/model-access.ts';
import { createMirrorCache } from './cache/mirrors.ts';
import { listBaseSubmodules } from './checkout/submodule-access.ts';
import { createRunOpener } from './context/open-run.ts';
import type { OpenRun } from './context/run-context.ts';
import { createCredentialBroker } from './credentials/broker.ts';
import { openTokenSources } from './credentials/sources.ts';
import { withoutConfiguredVariables, workerSecrets, type WorkerSettings } from './env/worker-settings.ts';
import { createCapacity } from './lifecycle/capacity.ts';
import { chooseProvider, type Providers } from './lifecycle/choose-provider.ts';
import { createRunCloser } from './lifecycle/close.ts';
import { createLinks } from './machines/links.ts';
import { createLocations } from './machines/location.ts';
import { createApplyLocks } from './operations/apply/locks.ts';
import { giveUpUnlessOwner } from './ownership/give-up.ts';
import { createPorts } from './ports/ports.ts';
import { createProcesses } from './processes/processes.ts';
import { proxyVariables } from './proxy/policy.ts';
import { createProxies } from './proxy/proxies.ts';
import { createPresence } from './records/presence.ts';
import { readHostId } from './records/random-value.ts';
import { openRecordStore } from './records/store.ts';
import { createJobs } from './runtime/jobs.ts';
import { createLiveActivities } from './runtime/live-activities.ts';
import type { Log } from './runtime/log.ts';
import { createMetrics } from './runtime/metrics.ts';
import { createWaits } from './runtime/waits.ts';
import { createSnapshotStores } from './snapshots/store.ts';
import { createSpareFiller } from './spares/fill.ts';
import { createSparePool, type SparePool } from './spares/pool.ts';
import { createSpareProvider } from './spares/provider.ts';
import type { EncryptionKeys } from './storage/objects/envelope.ts';
import { connectStorage } from './storage/objects/storage.ts';
import { createSharedStorage, type SharedStorage } from './storage/shared-storage.ts';
import { createCloneProvider } from './workspaces/clone.ts';
import { stopMachine } from './workspaces/machine.ts';
import { createPreparedProvider } from './workspaces/prepared.ts';
import type { ProviderFor } from './workspaces/provider.ts';
import { createWorktreeProvider } from './workspaces/worktree.ts';

export interface HostOptions extends WorkerSettings {
  home: Home;
  /** Names the Temporal server and namespace that this worker serves. */
  temporal: string;
  /** Set in the environment of this worker's git processes, so that the next worker can end any that are left. */
  marker: string;
  log: Log;
  /** More values to mask for as long as the worker runs, such as its gateway token. */
  secrets?: string[];
  /** They encrypt what goes to the shared storage. Default: none. */
  encryptionKeys?: EncryptionKeys;
}

/** The services that the activities and the gateway use. Only one worker has a home open at a time. */
export type Host = Awaited<ReturnType<typeof openHost>>;

/** Masking a shorter value would garble ordinary output. */
const MIN_MASKED_CHARACTERS = 4;

export async function openHost(options: HostOptions) {
  const { home, config, marker, log, temporal } = options;
  const settings = { config, env: { ...options.env } };
  const identity = { hostId: await readHostId(home), hostName: hostname() };

  const jobs = createJobs();
  const waits = createWaits();
  const metrics = createMetrics();
  const records = openRecordStore(home, (id) => storage?.request(id));
  const presence = createPresence(home, config.timing);
  const capacity = createCapacity(config, home, records);
  const runner = startRunner();
  const machine = localMachine(withoutConfiguredVariables(settings), { sockets: home.sockets }, async (command) => {
    const result = await runner.run(command);
    // A service manager may signal every process at once. A git that is killed during a shutdown has not failed.
    if (result.status === 'killed' && capacity.isDraining()) void jobs.shutDown();
    command.signal?.throwIfAborted();
    return result;
  });
  const base = {
    ...settings,
    ...identity,
    home,
    temporal,
    marker,
    log,
    jobs,
    waits,
    liveActivities: createLiveActivities(),
    metrics,
    records,
    presence,
    capacity,
    machine,
  };
  const storage: SharedStorage | undefined =
    config.storage &&
    createSharedStorage(
      { ...base, onNotOwner: (id, signal): Promise<void> => giveUpUnlessOwner(host, id, { signal }) },
      await connectStorage(config.storage, settings.env, options.encryptionKeys ?? new Map(), home),
    );

  const tokens = openTokenSources(config, machine, settings.env);
  const fixedSecrets = [...workerSecrets(settings), ...(options.secrets ?? [])];
  const secrets = () =>
    [...new Set([...fixedSecrets, ...tokens.tokensToMask()])].filter(({ length }) => length >= MIN_MASKED_CHARACTERS);
  const broker = createCredentialBroker({
    ...{ config, records, tokens },
    listBaseSubmodules: (record, runId, signal) =>
      listBaseSubmodules(openRun(record, runId, { signal, defaultErrorCode: 'AUTH_FAILED' })),
  });
  const mirrors = createMirrorCache(base);
  const proxies = createProxies({ ...base, modelRoutes: (record) => modelRoutesOf(settings, record) });
  const links = createLinks({
    ...base,
    // Not the copy, so that a program that embeds the worker can replace a driver's token.
    env: options.env,
    shouldReconnect: (id) => records.openRuns.get(id)?.plan !== undefined,
    agentCommands: () => [...catalogueOf(config).values()].map(({ command }) => command),
    onIdle(link) {
      if (
        (link.id === launchName(link.launchId) && records.openRuns.has(link.launchId)) ||
        sparePool.inProgress.has(link.id)
      )
        return;
      stopMachine(proxies, link).catch((error: unknown) => {
        log('warn', messageOf(error), { launch: link.launchId });
      });
    },
  });
  const locations = createLocations({ ...base, links, proxyVariables: (record) => proxyVariables(config, record) });
  const processes = createProcesses({ home, config, secrets, brokerFor: broker.brokerFor });
  const openRun: OpenRun = createRunOpener({
    ...{ ...base, tokens, secrets, mirrors, locations, processes, proxies },
    agentVariables: agentVariablesOf(config),
  });
  const snapshots = createSnapshotStores(home);

  const cloneProvider = createCloneProvider({ links, snapshots });
  const sparePool: SparePool = createSparePool({ ...base, locations, processes, links, proxies });
  const spareFiller = createSpareFiller({ ...base, links, proxies, sparePool, openRun, cloneProvider });
  const providers: Providers = {
    clone: cloneProvider,
    prepared: createPreparedProvider({ links, snapshots }),
    worktree: createWorktreeProvider(snapshots, config.worktrees),
    spare: createSpareProvider({ ...base, cloneProvider, sparePool, snapshots }),
  };
  const providerFor: ProviderFor = (request) => chooseProvider(config, providers, request);

  const services = {
    ...{ ...base, tokens, secrets, broker, mirrors, links, locations, processes, proxies, openRun },
    ...{ snapshots, sparePool, spareFiller, providerFor, storage },
  };
  const host = {
    ...services,
    closer: createRunCloser(services),
    /** By launch id. Only one workflow at a time may add a run to a launch, deliver its work, or remove it. */
    withLaunchLock: createKeyedMutex(),
    applyLocks: createApplyLocks(),
    ports: createPorts(records),
    runner,
  };
  return host;
}

/** Abandons the work in progress without recording an outcome. Scripts and agents keep running. */
export async function closeHost({ jobs, processes, proxies, links, runner, storage }: Host): Promise<void> {
  await jobs.shutDown();
  storage?.close();
  const disconnected = processes.disconnect();
  proxies.disconnect();
  links.closeAll();
  await disconnected;
  runner.close();
}
