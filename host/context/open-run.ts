import type { Config } from '../../contract/config.ts';
import { milliseconds } from '../../contract/duration.ts';
import { remoteSettingsOf, sharesHistory } from '../../contract/profile.ts';
import { localPath } from '../../contract/repo.ts';
import type { Waiter } from '../../system/waits.ts';
import type { MirrorClient } from '../cache/mirror.ts';
import type { MirrorCache } from '../cache/mirrors.ts';
import { chooseGitAuth, type AuthDependencies } from '../credentials/policy.ts';
import { readRequestedSecrets } from '../credentials/secrets.ts';
import { createGit } from '../git/git.ts';
import type { Location, Locations } from '../machines/location.ts';
import type { Processes } from '../processes/processes.ts';
import { profileOf } from '../proxy/policy.ts';
import { openRunProxy, type RunProxyDependencies } from '../proxy/run-proxy.ts';
import { openCompanionState, openRunState, type RunState } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import { createReport } from '../runtime/report.ts';
import type { Waits } from '../runtime/waits.ts';
import { dependencyCache } from './dependency-cache.ts';
import { fetchingThroughMirror } from './origin-copy.ts';
import { directOrigin } from './origin.ts';
import { relayedOrigin } from './relayed-origin.ts';
import type { OpenRun, RunContext, RunOptions } from './run-context.ts';
import { openSharedHistory } from './shared-history.ts';

interface ContextDependencies extends AuthDependencies, RunProxyDependencies {
  /** Marks this worker's git processes. */
  marker: string;
  records: Pick<RecordStore, 'update'>;
  locations: Locations;
  processes: Pick<Processes, 'supervisor'>;
  mirrors: MirrorCache;
  waits: Pick<Waits, 'reporterFor'>;
  /** The values to mask in git's output. */
  secrets: () => string[];
  agentVariables: string[];
}

/** Returns the function that opens a run's context. It chooses the run's location, `GitAuth` and `Origin`. */
export function createRunOpener(dependencies: ContextDependencies): OpenRun {
  const { config, records, locations, mirrors, waits } = dependencies;

  function open(state: RunState, options: RunOptions): RunContext {
    const {
      signal,
      report = createReport(),
      isOnHost = false,
      temporaryMachine,
      workflowRunId = state.runId,
    } = options;
    const onWait = waits.reporterFor(workflowRunId);
    const host = servicesAt(dependencies, state, locations.onHost(state.id), { ...options, onWait });
    const chooseLocation = () => {
      if (temporaryMachine !== undefined)
        return locations.temporary(state.record, temporaryMachine, { signal, onWait });
      return isOnHost ? host.location : locations.of(state.record, { signal, onWait });
    };
    const location = chooseLocation();
    const here = location.link ? servicesAt(dependencies, state, location, { ...options, onWait }) : host;
    const direct = ({ mirrorClient }: typeof host) => directOrigin(mirrors, mirrorClient, state);
    const sharedHistory = openSharedHistory(dependencies, location, state, wantsSharedHistory(config, state));
    const chooseOrigin = () => {
      if (location.link && needsRelay(state))
        return relayedOrigin(direct(host), mirrors, host.location.machine, { ...here, sharedHistory }, state);
      return state.record.ownRemote ? fetchingThroughMirror(direct(here), location, state) : direct(here);
    };
    return {
      state,
      report,
      signal,
      onWait,
      maxChangedSize: config.snapshots.maxSize,
      snapshotTimeout: config.timing.snapshot,
      location,
      machine: location.machine,
      git: here.git,
      get workspace() {
        return (temporaryMachine === undefined ? state.record.workspace?.path : undefined) ?? location.defaultWorkspace;
      },
      onHost: { machine: host.location.machine, git: host.git },
      auth: here.auth,
      origin: chooseOrigin(),
      sharedHistory,
      cache: location.link ? undefined : dependencyCache(mirrors, host.mirrorClient, state),
      supervisor: here.supervisor,
      proxy: openRunProxy(dependencies, state, location.link, signal),
      agentVariables: dependencies.agentVariables,
      readSecrets: (field) => readRequestedSecrets(dependencies, state.request[field]),
      reopen: (changes) => open(state, { ...options, report, ...changes }),
    };
  }

  return (record, runId, options) => {
    const { companion } = options;
    const state =
      companion === undefined ? openRunState(records, record, runId) : openCompanionState(companion, record, runId);
    return open(state, options);
  };
}

/** The run's agentctl, credentials and git on one machine. A remote run has these on the worker's host too. */
function servicesAt(
  dependencies: ContextDependencies,
  state: RunState,
  location: Location,
  options: RunOptions & Waiter,
) {
  const { config, marker, processes, secrets } = dependencies;
  const { signal, onWait, defaultErrorCode, supervisorId = state.runId, onProgress = () => undefined } = options;
  const { machine } = location;
  const supervisor = processes.supervisor(location, supervisorId, signal);
  const auth = chooseGitAuth(dependencies, state, supervisor.installHelpers);
  const stallMs = milliseconds(config.timing.gitStall);
  const git = createGit(machine, {
    defaultErrorCode,
    signal,
    onWait,
    onProgress,
    marker,
    stallMs,
    secrets,
    access: auth.remoteAccess,
  });
  const mirrorClient: MirrorClient = {
    machine,
    signal,
    onWait,
    onProgress,
    isOnWorkerHost: location.link === undefined,
    mirrorPath: location.mirror,
    git,
  };
  return { location, supervisor, auth, mirrorClient, git };
}

/**
 * A remote machine fetches for itself only if its profile has `fetch: executor` or the request has a prepare script. It
 * can never fetch from a path on the worker's host.
 */
function needsRelay({ record, request }: RunState): boolean {
  const fetchesItself = remoteSettingsOf(record.remote?.profile).fetch === 'executor' || request.prepare !== undefined;
  return !fetchesItself || localPath(request.repo) !== undefined;
}

/** A prepare script makes its own repository, so only the built-in clone can share its history. */
function wantsSharedHistory(config: Config, { record, request }: RunState): boolean | undefined {
  return request.prepare === undefined && sharesHistory(config.cache, profileOf(config, record));
}
