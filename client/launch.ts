import { json, text } from 'node:stream/consumers';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { LaunchFailure, messageOf } from '../contract/failure.ts';
import { DEFAULT_SIZE } from '../contract/frames.ts';
import type { LogEntry } from '../contract/log.ts';
import type { Answered, Sent } from '../contract/messages.ts';
import {
  parseRemoveOptions,
  WARNINGS_HEADER,
  type Applied,
  type ApplyOptions,
  type PublishOptions,
  type PublishOutcome,
  type Pushed,
  type PushOptions,
  type Removed,
  type RemoveOptions,
  type SnapshotTaken,
} from '../contract/operations.ts';
import { parseChanges, parseId, parseResumeChanges } from '../contract/parse-request.ts';
import type { RequestChanges, ResumeChanges } from '../contract/request.ts';
import type { Result } from '../contract/result.ts';
import { hasEnded } from '../contract/steps.ts';
import { createLinePrefixer } from '../contract/text.ts';
import { withActivity } from './activity.ts';
import {
  execInWorkspace,
  spawnInWorkspace,
  type ExecOptions,
  type Executed,
  type Spawned,
  type SpawnOptions,
} from './commands.ts';
import { findLaunch, requireLaunch } from './find.ts';
import { getFromGateway, gatewayUnavailable } from './gateway.ts';
import { abortable, type RunRef } from './history.ts';
import { logEntries, type LogOptions } from './logs.ts';
import { getFromOwner } from './moved-launch.ts';
import { applyLaunch, publishLaunch, pushLaunch, removeLaunch, snapshotLaunch } from './operations.ts';
import { readPending, type Pending } from './pending.ts';
import { readRun, runViews, type Progress, type RunView } from './progress.ts';
import { requestToRerun } from './rerun.ts';
import { mapTemporalError, mapErrors, type Session } from './session.ts';
import { startLaunch, startResume, type StartedRun } from './start.ts';
import { answerQuestion, sendMessage, type SendOptions } from './steering.ts';
import { stopLaunch, type StopOptions } from './stop.ts';
import { requirePickedUp, requireWorker } from './workers.ts';

/** A handle for one launch. When a call fails, it rejects with a `LaunchFailure`. */
export interface Launch {
  /** The launch's id, which is also its Temporal workflow id. */
  readonly id: string;
  /**
   * Whether this handle started a run. False if the same request had already been started, and for a handle from `get`.
   */
  readonly isNew: boolean;
  /** Returns the launch's current result, without waiting for the launch to end. */
  status(): Promise<Result>;
  /** Resolves once the agent has started, even if it has exited since. Rejects if the launch ends before that. */
  started(): Promise<Result>;
  /**
   * Resolves when the launch has ended, even if it failed or was stopped: check `state`. It keeps waiting through
   * restarts of the worker and of Temporal.
   */
  result(): Promise<Result>;
  /** Yields the result so far and the current step whenever they change, until the launch has ended. */
  watch(): AsyncIterable<Progress>;
  /** Returns git's latest progress line, what the launch is waiting for, and how long it has had no worker. */
  pending(): Promise<Pending>;
  /** Yields the output of the scripts and the agent, as text. */
  logs(options?: LogOptions): AsyncIterable<string>;
  /** Like `logs`, but each entry also says which process printed the text, and on which stream. */
  logEntries(options?: LogOptions): AsyncIterable<LogEntry>;
  /**
   * Gives the running launch a message of up to 16 KiB, which becomes a later turn in the same conversation. Resolves once
   * the message is in the workflow's history, and rejects with `MESSAGE_REFUSED` if the agent has no further turn.
   */
  send(text: string, options?: SendOptions): Promise<Sent>;
  /** Allows the call that the agent asked about. `question` is the `id` of the status's `question`. */
  approve(question: string): Promise<Answered>;
  /** Like `approve`, but refuses the call. The agent goes on without it. */
  deny(question: string): Promise<Answered>;
  /**
   * Stops the launch, and resolves when it has ended. It also stops an apply, push, snapshot or removal of the launch
   * that has not begun to write.
   *
   * It resolves earlier, with a warning, if no worker is running, or once it has waited 5 seconds for something such as
   * a snapshot or a cleanup script. The stop still takes effect, and `result` waits for that.
   */
  stop(options?: StopOptions): Promise<Result>;
  /**
   * Runs a finished launch again in its workspace, and resolves with this handle once the agent is running.
   *
   * @param changes The request fields to change for the new run. By default, none change.
   */
  resume(changes?: ResumeChanges): Promise<Launch>;
  /** Like `resume`, but resolves as soon as Temporal has accepted the new run. */
  startResume(changes?: ResumeChanges): Promise<Launch>;
  /**
   * Starts a new launch with this one's first request, on the commit that this one started on, and resolves with its
   * handle as soon as Temporal has accepted it. `id`, `group` and `publish` are not carried over.
   *
   * @param overrides The request fields to change. If they select another repository, ref or commit, nothing is pinned.
   */
  rerun(overrides?: RequestChanges): Promise<Launch>;
  /**
   * Returns the launch's changes since `head`, as a patch for `git apply`. They come from the snapshot, or from the
   * working tree while the launch is running.
   */
  diff(options?: DiffOptions): Promise<string>;
  /** Like `diff`, but streams the raw bytes. Use it for a large patch, or for files that are not UTF-8. */
  diffBytes(options?: DiffOptions): AsyncIterable<Uint8Array>;
  /** Applies the snapshot to a checkout on the worker's host. If it fails, nothing is changed. */
  apply(options?: ApplyOptions): Promise<Applied>;
  /**
   * Commits the changes since the last push on top of the launch's remote branch, and pushes that commit. For a request
   * with `contribution`, that is the contribution's head branch. It never force-pushes.
   */
  push(options?: PushOptions): Promise<Pushed>;
  /**
   * Tries again to publish what the request's `publish` asks for, as after `PUBLISH_FAILED`. What is published already is
   * not published again. The run's own result stays as it is.
   */
  publish(options?: PublishOptions): Promise<PublishOutcome>;
  /**
   * Takes a new snapshot of a finished launch's workspace, for changes that were made after its run. It runs nothing,
   * and leaves the run's result as it is.
   */
  snapshot(): Promise<SnapshotTaken>;
  /** Runs a command in the workspace, with the launch's environment. A non-zero exit code does not reject the call. */
  exec(command: string[], options?: ExecOptions): Promise<Executed>;
  /** Like `exec`, but returns streams. Resolves once the command has started. */
  spawn(options: SpawnOptions): Promise<Spawned>;
  /** Like `spawn`, but on a terminal. By default it runs the user's shell, with 80 columns and 24 rows. */
  shell(options?: SpawnOptions): Promise<Spawned>;
  /**
   * Attaches to an interactive agent's terminal, starting with its recent output. Aborting `signal` detaches, and the
   * agent keeps running.
   */
  attach(options?: Pick<SpawnOptions, 'size' | 'signal'>): Promise<Spawned>;
  /** Removes the launch's workspace, record and log, so that its id can be used again. Its snapshots are kept. */
  rm(options?: RemoveOptions): Promise<Removed>;
  /** Returns the workflow history as JSON, for `slipway/testing` and `slipway replay`. */
  history(): Promise<string>;
}

/** Options for `Launch.diff` and `Launch.diffBytes`. */
export interface DiffOptions {
  /**
   * List the changed files and how much each changed, instead of the patch, like `git diff --stat`.
   *
   * @default false
   */
  stat?: boolean;
  /**
   * Leave out the files that only setup changed, the request's `outputs`, and what came from upstream commits that the
   * agent merged or rebased on.
   *
   * @default false
   */
  agentOnly?: boolean;
  /**
   * Called with each warning before the diff arrives, such as when the workspace has changed since its snapshot.
   *
   * @default warnings are ignored
   */
  onWarning?: (warning: string) => void;
}

const STARTED_UPDATE_TIMEOUT_MS = 5000;

/**
 * Creates a handle. `startedRun` is the run that the caller has just started. Without it, the handle uses the latest
 * run.
 */
export function launchHandle(session: Session, id: string, startedRun?: StartedRun): Launch {
  const currentRun = async () => startedRun ?? (await requireLaunch(session, id));
  const pickedUpRun = async () => {
    if (startedRun) await requirePickedUp(session, startedRun);
    return currentRun();
  };
  // Waits until the host has a record of the run, because the gateway does not know the launch before that.
  const idOnceOnHost = () =>
    mapErrors(async () => {
      if (startedRun)
        for await (const { result } of runViews(session, startedRun, true)) if (result.run !== undefined) break;
      return id;
    });
  const handleOf = ({ runId }: RunRef) => session.client.workflow.getHandle(id, runId);

  const launch: Launch = {
    id,
    get isNew() {
      return startedRun?.isNew ?? false;
    },
    status: () =>
      mapErrors(async () => {
        const view = await requireLaunch(session, id);
        if (hasEnded(view.result)) return withHostResult(session, view);
        const [{ waitingFor }, result] = await Promise.all([
          readPending(session, view),
          withActivity(session, view.result),
        ]);
        return { ...result, ...(waitingFor !== undefined && { waitingFor }) };
      }),
    started: () =>
      mapErrors(async () => {
        const updateCompleted = startedRun?.isNew === true && (await awaitStartedUpdate(session, startedRun));
        return awaitAgentStart(session, await (updateCompleted ? currentRun() : pickedUpRun()));
      }),
    result: () => mapErrors(async () => withHostResult(session, await readRun(session, await currentRun(), true))),
    async *watch() {
      try {
        for await (const { result, step } of runViews(session, await pickedUpRun(), true)) yield { result, step };
      } catch (error) {
        throw mapTemporalError(error);
      }
    },
    pending: () => mapErrors(async () => readPending(session, await currentRun())),
    async *logs(options) {
      const stamp = createLinePrefixer();
      for await (const { text: printed, at } of launch.logEntries({ ...options, marks: false }))
        yield at === undefined ? printed : stamp(printed, `${at} `);
    },
    async *logEntries(options = {}) {
      try {
        yield* logEntries(session, id, options);
      } catch (error) {
        throw mapTemporalError(error);
      }
    },
    send: (message, options = {}) => mapErrors(() => sendMessage(session, id, message, options)),
    approve: (question) => mapErrors(() => answerQuestion(session, id, 'approve', question)),
    deny: (question) => mapErrors(() => answerQuestion(session, id, 'deny', question)),
    stop: (options = {}) => mapErrors(async () => withHostResult(session, await stopLaunch(session, id, options))),
    async resume(changes) {
      await (await launch.startResume(changes)).started();
      return launch;
    },
    startResume: (changes = {}) =>
      mapErrors(async () => {
        const parsed = parseResumeChanges(changes);
        await requireWorker(session);
        startedRun = await startResume(session, parseId(id), parsed);
        return launch;
      }),
    rerun: (overrides = {}) =>
      mapErrors(async () => {
        const request = await requestToRerun(session, parseId(id), parseChanges(overrides));
        await requireWorker(session);
        const run = await startLaunch(session, request);
        return launchHandle(session, run.id, run);
      }),
    diff: (options) => text(launch.diffBytes(options)),
    async *diffBytes({ stat = false, agentOnly = false, onWarning } = {}) {
      const { response } = await getFromOwner(session, id, `diff?stat=${String(stat)}&agentOnly=${String(agentOnly)}`);
      const warnings = JSON.parse(decodeURIComponent(String(response.headers[WARNINGS_HEADER] ?? '[]'))) as string[];
      for (const warning of warnings) onWarning?.(warning);
      try {
        yield* response;
      } catch (error) {
        throw gatewayUnavailable(`The diff was cut off: ${messageOf(error)}.`);
      }
    },
    apply: (options = {}) => mapErrors(() => applyLaunch(session, id, options)),
    push: (options = {}) => mapErrors(() => pushLaunch(session, id, options)),
    publish: (options = {}) => mapErrors(() => publishLaunch(session, id, options)),
    snapshot: () => mapErrors(() => snapshotLaunch(session, id)),
    exec: async (command, options = {}) => execInWorkspace(session, await idOnceOnHost(), command, options),
    spawn: async (options) => spawnInWorkspace(session, await idOnceOnHost(), options),
    shell: (options) => launch.spawn({ ...options, size: options?.size ?? DEFAULT_SIZE }),
    attach: (options) => launch.spawn({ ...options, attach: true }),
    rm: (options = {}) =>
      mapErrors(async () => {
        const isKnown = parseRemoveOptions(options).stop && (await findLaunch(session, id));
        const stopped = isKnown && (await stopLaunch(session, id, options)).result;
        if (stopped && !hasEnded(stopped))
          throw new LaunchFailure('LAUNCH_RUNNING', `The launch ${id} has not ended yet.`, {
            hint: stopped.warnings.at(-1),
          });
        return removeLaunch(session, id, options);
      }),
    history: () => mapErrors(async () => historyToJSON(await handleOf(await currentRun()).fetchHistory())),
  };
  return launch;
}

/**
 * Waits briefly for the workflow's `started` update, and returns whether it completed. Following the history instead
 * makes the server read it after every step, which slows down a quick launch. Errors are ignored here, because the
 * caller then follows the history, which handles them.
 */
async function awaitStartedUpdate(session: Session, { id, runId }: RunRef): Promise<boolean> {
  const { client } = session;
  const executeUpdate = () => client.workflow.getHandle(id, runId).executeUpdate('started');
  const timeout = new AbortController();
  const timer = setTimeout(() => {
    timeout.abort();
  }, STARTED_UPDATE_TIMEOUT_MS);
  const updateCompleted = await abortable(
    session,
    AbortSignal.any([session.signal, timeout.signal]),
    executeUpdate,
  ).then(Boolean, () => false);
  clearTimeout(timer);
  return updateCompleted;
}

async function awaitAgentStart(session: Session, run: RunRef): Promise<Result> {
  let last: Result | undefined;
  for await ({ result: last } of runViews(session, run, true)) if (last.state === 'running' || last.agent) return last;
  const stopped = { code: 'STOPPED', message: `The launch ${run.id} was stopped before its agent started.` } as const;
  throw LaunchFailure.from(last?.failure ?? stopped, last);
}

/**
 * The run's result, completed from the host's record if the workflow was terminated or timed out. The history of such a
 * workflow does not show the clean-up. If the host's gateway is unreachable, the result is returned as it is.
 */
async function withHostResult(session: Session, { id, runId, result, endedWithoutCleanup }: RunView): Promise<Result> {
  if (!endedWithoutCleanup) return result;
  try {
    const hostResult = (await json(await getFromGateway(session, id, `result?runId=${runId}`))) as Result;
    const warnings = [...new Set([...result.warnings, ...hostResult.warnings])];
    return { ...hostResult, state: result.state, failure: undefined, steps: result.steps, ui: result.ui, warnings };
  } catch {
    return result;
  }
}
