// The `slipway` entry point: the SDK for programs that start and manage launches.
import type { Forgotten, HostStatus } from '../contract/host-status.ts';
import type { Listed, ListOptions } from '../contract/list.ts';
import type { Collected, GcOptions, Warmed, WarmOptions } from '../contract/operations.ts';
import { parseLaunchInput } from '../contract/parse-request.ts';
import type { LaunchInput, RequestChanges } from '../contract/request.ts';
import type { Result } from '../contract/result.ts';
import type { DiskOptions, DiskUsage, Usage, UsageOptions } from '../contract/usage.ts';
import { addUpUsage, collectGarbage, measureDisks, warmHosts } from './every-host.ts';
import { listHostStatuses } from './host-status.ts';
import { launchHandle, type Launch } from './launch.ts';
import { listLaunches } from './list.ts';
import { drainHost, forgetHost } from './manage-hosts.ts';
import { mapErrors, mapTemporalError, openSession, type ConnectOptions, type Session } from './session.ts';
import { startLaunch } from './start.ts';
import { waitFor, type WaitOptions } from './wait.ts';
import { watchLaunches } from './watch.ts';
import { requireWorker } from './workers.ts';

export type { Activity, Question } from '../contract/activity.ts';
export { FAILURE_CODES, LaunchFailure, type FailureCode } from '../contract/failure.ts';
export type { CommandExit, Size } from '../contract/frames.ts';
export type { LogEntry, LogMark } from '../contract/log.ts';
export type { Answered, Message, Sent } from '../contract/messages.ts';
export type {
  Allowance,
  Applied,
  ApplyOptions,
  Collected,
  GcOptions,
  PublishOptions,
  PublishOutcome,
  Pushed,
  PushOptions,
  Removed,
  RemoveOptions,
  SnapshotTaken,
  Warmed,
  WarmOptions,
} from '../contract/operations.ts';
export { parseRequest } from '../contract/parse-request.ts';
export type { Published, PublishRequest, Review } from '../contract/publish.ts';
export type { RepoConfig } from '../contract/repo-config.ts';
export type { LaunchInput, LaunchRequest, RequestChanges, ResumeChanges } from '../contract/request.ts';
export type { AgentResult, Failure, Result, Snapshot } from '../contract/result.ts';
export type { RunSummary } from '../contract/run-summary.ts';
export type { StepName } from '../contract/steps.ts';
export type { Amount, UsageGroup, UsageTotals } from '../contract/usage.ts';
export type { ExecOptions, Executed, Spawned, SpawnOptions } from './commands.ts';
export { encryptionCodec } from './encryption.ts';
export type { DiffOptions } from './launch.ts';
export type { LogOptions } from './logs.ts';
export type { Progress } from './progress.ts';
export type { Pending } from './pending.ts';
export type { SendOptions } from './steering.ts';
export type { StopOptions } from './stop.ts';
export type { Forgotten, HostStatus };
export type { ConnectOptions, DiskOptions, DiskUsage, Launch, Listed, ListOptions, Usage, UsageOptions, WaitOptions };

/** Options for {@link Slipway.start}. */
export interface StartOptions {
  /**
   * If true and no worker is running, nothing is started and the call rejects with `NO_WORKER`. If false, the launch
   * waits for a worker.
   *
   * @default false
   */
  needsWorker?: boolean;
}

/** Options for {@link Slipway.drainHost}. */
export interface DrainOptions {
  /**
   * Let the host take new launches again.
   *
   * @default false
   */
  undo?: boolean;
}

/** A client for Slipway, created by {@link connect}. Call `close` when you are done with it. */
export interface Slipway {
  /**
   * Starts a launch, and resolves once its agent is running. If the launch ends before that, or no worker is running,
   * rejects with a `LaunchFailure` that has the failure code and any step that failed.
   */
  launch(request: LaunchInput): Promise<Launch>;
  /**
   * Starts a launch, and resolves as soon as Temporal has accepted it. Use this where you must respond at once, as in a
   * webhook. If the same id and request were already started, returns that launch instead.
   */
  start(request: LaunchInput, options?: StartOptions): Promise<Launch>;
  /**
   * Returns a handle for an existing launch. If the id is unknown, the handle's calls reject with `LAUNCH_NOT_FOUND`.
   */
  get(id: string): Launch;
  /** Returns one page of launches, newest first. */
  list(options?: ListOptions): Promise<Listed[]>;
  /** Yields that page every second, without end. Launches that need input come first, also older ones. */
  watch(options?: ListOptions): AsyncIterable<Listed[]>;
  /** Resolves with the results of these launches once all have ended, or with `any` with the first that ends or asks. */
  wait(ids: string[], options?: WaitOptions): Promise<Result[]>;
  /** Adds up the launches, time, tokens and dollars of every host, with those of removed launches. */
  usage(options?: UsageOptions): Promise<Usage>;
  /** Lists the hosts of the task queue, also those that are down or gone, until they are forgotten. */
  hosts(): Promise<HostStatus[]>;
  /** Stops a host from taking new launches, also after a restart. `host` is its id, or a name that only it has. */
  drainHost(host: string, options?: DrainOptions): Promise<HostStatus>;
  /**
   * Declares a host gone, without waiting for `timing.hostLost`. Its running launches end as `HOST_LOST`, and other hosts
   * may take its launches over. It rejects if the host's worker answers.
   */
  forgetHost(host: string): Promise<Forgotten>;
  /** Measures what each host stores, and what `gc` would free. */
  du(options?: DiskOptions): Promise<DiskUsage[]>;
  /**
   * Creates spare workspaces on every host, for launches like `request`, and resolves once they are ready. Returns one
   * entry for each host, and rejects only if every host fails.
   */
  warm(request: RequestChanges, options?: WarmOptions): Promise<Warmed[]>;
  /**
   * Removes old launches on every host. Launches that are running, or that hold work which exists nowhere else, are
   * kept and listed with the reason.
   */
  gc(options?: GcOptions): Promise<Collected>;
  /**
   * Aborts this client's pending calls, and closes its Temporal connection unless you passed in your own client.
   * Launches keep running.
   */
  close(): Promise<void>;
}

/**
 * Connects to Temporal and returns a Slipway client. Without `options.client`, `TEMPORAL_ADDRESS` or
 * `TEMPORAL_PROFILE`, it uses the embedded stack, and starts that if it is not running.
 */
export async function connect(options: ConnectOptions = {}): Promise<Slipway> {
  return createSlipway(await openSession(options));
}

function createSlipway(session: Session): Slipway {
  const start: Slipway['start'] = (uncheckedRequest, { needsWorker = false } = {}) =>
    mapErrors(async () => {
      const request = parseLaunchInput(uncheckedRequest);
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
    list: (options = {}) => mapErrors(() => listLaunches(session, options)),
    async *watch(options = {}) {
      try {
        yield* watchLaunches(session, options);
      } catch (error) {
        throw mapTemporalError(error);
      }
    },
    wait: (ids, options = {}) => mapErrors(() => waitFor(session, ids, options)),
    usage: (options = {}) => mapErrors(() => addUpUsage(session, options)),
    hosts: () => mapErrors(() => listHostStatuses(session)),
    drainHost: (host, { undo = false } = {}) => mapErrors(() => drainHost(session, host, !undo)),
    forgetHost: (host) => mapErrors(() => forgetHost(session, host)),
    du: (options = {}) => mapErrors(() => measureDisks(session, options)),
    warm: (request, options = {}) => mapErrors(() => warmHosts(session, request, options)),
    gc: (options = {}) => mapErrors(() => collectGarbage(session, options)),
    close: () => session.close(),
  };
}
