import { milliseconds } from '../../contract/duration.ts';
import { localPath } from '../../contract/repo.ts';
import type { MirrorClient } from '../cache/mirror.ts';
import type { MirrorCache } from '../cache/mirrors.ts';
import { chooseGitAuth, type AuthDependencies } from '../credentials/policy.ts';
import { readRequestedSecrets } from '../credentials/secrets.ts';
import { createGit } from '../git/git.ts';
import type { Location, Locations } from '../machines/location.ts';
import type { Processes } from '../processes/processes.ts';
import { openRunState, type RunState } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import { createReport, type Report } from '../runtime/report.ts';
import { dependencyCache } from './dependency-cache.ts';
import { directOrigin } from './origin.ts';
import { relayedOrigin } from './relayed-origin.ts';
import type { OpenRun, RunContext, RunOptions } from './run-context.ts';

interface ContextDependencies extends AuthDependencies {
  /** Marks this worker's git processes. */
  marker: string;
  records: Pick<RecordStore, 'update'>;
  locations: Locations;
  processes: Pick<Processes, 'supervisor'>;
  mirrors: MirrorCache;
  /** The values to mask in git's output. */
  secrets: () => string[];
}

/** Returns the function that opens a run's context. It chooses the run's location, `GitAuth` and `Origin`. */
export function createRunOpener(dependencies: ContextDependencies): OpenRun {
  const { records, locations, mirrors } = dependencies;

  function open(state: RunState, report: Report, options: RunOptions): RunContext {
    const { signal, isOnHost = false } = options;
    const host = servicesAt(dependencies, state, locations.onHost(state.id), options);
    const location = isOnHost ? host.location : locations.of(state.record, signal);
    const here = location.link ? servicesAt(dependencies, state, location, options) : host;
    const direct = ({ git, mirrorClient }: typeof host) => directOrigin(mirrors, mirrorClient, git, state);
    const isRelayed = location.link !== undefined && needsRelay(state);
    return {
      state,
      report,
      signal,
      location,
      machine: location.machine,
      git: here.git,
      get workspace() {
        return state.record.workspace?.path ?? location.defaultWorkspace;
      },
      onHost: { machine: host.location.machine, git: host.git },
      auth: here.auth,
      origin: isRelayed ? relayedOrigin(direct(host), mirrors, host.location.machine, here, state) : direct(here),
      cache: location.link ? undefined : dependencyCache(mirrors, host.mirrorClient, state),
      supervisor: here.supervisor,
      readSecrets: () => readRequestedSecrets(dependencies, state.request.secrets),
      reopen: (changes) => open(state, report, { ...options, ...changes }),
    };
  }

  return (record, runId, options) => open(openRunState(records, record, runId), createReport(), options);
}

/** The run's agentctl, credentials and git on one machine. A remote run has these on the worker's host too. */
function servicesAt(dependencies: ContextDependencies, state: RunState, location: Location, options: RunOptions) {
  const { config, marker, processes, secrets } = dependencies;
  const { signal, defaultErrorCode, supervisorId = state.runId, onProgress = () => undefined } = options;
  const { machine } = location;
  const supervisor = processes.supervisor(location, supervisorId, signal);
  const auth = chooseGitAuth(dependencies, state, supervisor.installHelpers);
  const stallMs = milliseconds(config.timing.gitStall);
  const gitOptions = { defaultErrorCode, signal, marker, stallMs, secrets, access: auth.remoteAccess };
  const mirrorClient: MirrorClient = {
    machine,
    signal,
    onProgress,
    isOnWorkerHost: location.link === undefined,
    mirrorPath: location.mirror,
    createGit: (listener) => createGit(machine, { ...gitOptions, onProgress: listener }),
  };
  return { location, supervisor, auth, mirrorClient, git: mirrorClient.createGit(onProgress) };
}

/**
 * A remote machine fetches for itself only if its profile has `fetch: executor` or the request has a prepare script. It
 * can never fetch from a path on the worker's host.
 */
function needsRelay({ record, request }: RunState): boolean {
  const fetchesItself = record.remote?.profile.fetch === 'executor' || request.prepare !== undefined;
  return !fetchesItself || localPath(request.repo) !== undefined;
}
