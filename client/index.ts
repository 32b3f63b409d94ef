// slipway: the SDK for orchestrators.
import type { Listed, ListOptions } from '../contract/list.ts';
import type { Collected, GcOptions, Warmed, WarmOptions } from '../contract/operations.ts';
import { parseRequest } from '../contract/parse-request.ts';
import type { LaunchRequest, RequestChanges } from '../contract/request.ts';
import { collectGarbage, warmHosts } from './every-host.ts';
import { launchHandle, type Launch } from './launch.ts';
import { listLaunches } from './list.ts';
import { guarded, openSession, type ConnectOptions, type Session } from './session.ts';
import { startLaunch } from './start.ts';
import { requireWorker } from './workers.ts';

export { FAILURE_CODES, LaunchFailure, type FailureCode } from '../contract/failure.ts';
export type { CommandExit, Size } from '../contract/frames.ts';
export type { LogEntry } from '../contract/log.ts';
export type {
  Applied,
  ApplyOptions,
  Collected,
  GcOptions,
  Pushed,
  PushOptions,
  Removed,
  RemoveOptions,
  Warmed,
  WarmOptions,
} from '../contract/operations.ts';
export { parseRequest } from '../contract/parse-request.ts';
export type { LaunchRequest, RequestChanges } from '../contract/request.ts';
export type { AgentResult, Failure, Result, Snapshot } from '../contract/result.ts';
export type { StepName } from '../contract/steps.ts';
export type { ExecOptions, Executed, Spawned, SpawnOptions } from './commands.ts';
export { encryptionCodec } from './encryption.ts';
export type { DiffOptions } from './launch.ts';
export type { LogOptions } from './logs.ts';
export type { Progress } from './progress.ts';
export type { Pending } from './workers.ts';
export type { ConnectOptions, Launch, Listed, ListOptions };

export interface StartOptions {
  /** Reject with `NO_WORKER`, and start nothing, when no worker is up. Default: false, and the launch waits for one. */
  needsWorker?: boolean;
}

export interface Slipway {
  /** Resolves once the agent runs. Otherwise it rejects with a `LaunchFailure`, which has the code and the step. */
  launch(request: LaunchRequest): Promise<Launch>;
  /** Resolves as soon as Temporal has accepted the launch, for a webhook that must answer at once. */
  start(request: LaunchRequest, options?: StartOptions): Promise<Launch>;
  /** A handle on a launch. An unknown id shows at its first call, as `LAUNCH_NOT_FOUND`. */
  get(id: string): Launch;
  /** A page of launches, the latest first. */
  list(options?: ListOptions): Promise<Listed[]>;
  /** Makes spare workspaces on every host, for launches like `request`, and resolves once they are ready. */
  warm(request: RequestChanges, options?: WarmOptions): Promise<Warmed[]>;
  /** Removes every host's old launches, and leaves alone, with the reason, what runs or holds work of its own. */
  gc(options?: GcOptions): Promise<Collected>;
  /** Ends this client's waits. Launches go on. */
  close(): Promise<void>;
}

/** Connects to Temporal. With no client given and no address set, it starts the embedded stack if that is not up. */
export async function connect(options: ConnectOptions = {}): Promise<Slipway> {
  return slipwayOn(await openSession(options));
}

function slipwayOn(session: Session): Slipway {
  const start: Slipway['start'] = (unchecked, { needsWorker = false } = {}) =>
    guarded(async () => {
      const request = parseRequest(unchecked);
      if (needsWorker) await requireWorker(session);
      const run = await startLaunch(session, request);
      return launchHandle(session, run.id, run);
    });
  return {
    start,
    async launch(request) {
      const launch = await start(request, { needsWorker: true });
      await launch.started();
      return launch;
    },
    get: (id) => launchHandle(session, id),
    list: (options = {}) => guarded(() => listLaunches(session, options)),
    warm: (request, options = {}) => guarded(() => warmHosts(session, request, options)),
    gc: (options = {}) => guarded(() => collectGarbage(session, options)),
    close: () => session.close(),
  };
}
