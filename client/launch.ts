import { json, text } from 'node:stream/consumers';
import { WorkflowNotFoundError } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { LaunchFailure, messageOf } from '../contract/failure.ts';
import { DEFAULT_SIZE } from '../contract/frames.ts';
import type { LogEntry } from '../contract/log.ts';
import type { Applied, ApplyOptions, Pushed, PushOptions, Removed, RemoveOptions } from '../contract/operations.ts';
import { parseChanges, parseId } from '../contract/parse-request.ts';
import type { RequestChanges } from '../contract/request.ts';
import type { Result } from '../contract/result.ts';
import { hasEnded } from '../contract/steps.ts';
import { execIn, spawnIn, type ExecOptions, type Executed, type Spawned, type SpawnOptions } from './commands.ts';
import { requireLaunch } from './find.ts';
import { askGateway, gatewayUnavailable } from './gateway.ts';
import { abortable, type RunRef } from './history.ts';
import { logEntries, type LogOptions } from './logs.ts';
import { applyLaunch, pushLaunch, removeLaunch } from './operations.ts';
import { readRun, views, type Progress, type RunView } from './progress.ts';
import { explained, guarded, type Session } from './session.ts';
import { startResume, type Started } from './start.ts';
import { readPending, requireTaken, requireWorker, unlessUnattended, type Pending } from './workers.ts';

/** A handle on one launch. Every call rejects with a `LaunchFailure`. */
export interface Launch {
  readonly id: string;
  /** Whether this handle started a run. False for a second delivery of the same request, and from `get`. */
  readonly isNew: boolean;
  /** The launch as it is now. */
  status(): Promise<Result>;
  /** Resolves once the agent runs, or has run. Rejects if the launch ends before that. */
  started(): Promise<Result>;
  /** Resolves however the launch ends: read `state`. It waits through restarts of the worker and of Temporal. */
  result(): Promise<Result>;
  /** The result so far and the step under way, at each change, until the launch has ended. */
  watch(): AsyncIterable<Progress>;
  pending(): Promise<Pending>;
  /** What the scripts and the agent printed, as text. */
  logs(options?: LogOptions): AsyncIterable<string>;
  /** The same, with who printed each piece, and on which stream. */
  logEntries(options?: LogOptions): AsyncIterable<LogEntry>;
  /** Stops the launch, and resolves when it has ended. With no worker up, the stop is kept for one, and a warning says so. */
  stop(): Promise<Result>;
  /** Runs a finished launch again in its workspace, and resolves once the agent runs. */
  resume(changes?: RequestChanges): Promise<Launch>;
  /** As `resume`, but resolves as soon as Temporal has accepted it. */
  startResume(changes?: RequestChanges): Promise<Launch>;
  /** The snapshot against `head`, or the live tree while the launch runs, as a patch that `git apply` takes. */
  diff(options?: DiffOptions): Promise<string>;
  /** The same, byte for byte and as it comes, for a large patch or files that are not UTF-8. */
  diffBytes(options?: DiffOptions): AsyncIterable<Uint8Array>;
  /** Takes the snapshot into a checkout on the worker's host. On any failure it changes nothing. */
  apply(options?: ApplyOptions): Promise<Applied>;
  /** Commits what has changed since the last push onto the tip of the launch's branch, or its contribution's. Never forced. */
  push(options?: PushOptions): Promise<Pushed>;
  /** Runs a command in the workspace, with the launch's environment. It resolves whatever the exit status is. */
  exec(command: string[], options?: ExecOptions): Promise<Executed>;
  /** As `exec`, with streams. It resolves once the command has started. */
  spawn(options: SpawnOptions): Promise<Spawned>;
  /** As `spawn`, on a terminal. Default: the user's shell, at 80 by 24. */
  shell(options?: SpawnOptions): Promise<Spawned>;
  /** Joins an interactive agent's terminal, with what came before. The signal detaches, and the agent goes on. */
  attach(options?: Pick<SpawnOptions, 'size' | 'signal'>): Promise<Spawned>;
  /** Removes the workspace, the record and the log, and frees the id. Snapshots stay. */
  rm(options?: RemoveOptions): Promise<Removed>;
  /** The workflow's history as JSON, for `slipway/testing` and `slipway replay`. */
  history(): Promise<string>;
}

export interface DiffOptions {
  /** Only the files, with how much each changed. Default: false. */
  stat?: boolean;
}

const STOP_PATIENCE_MS = 5000;
const ASK_MS = 5000;

/** `own` is the run that this handle started. Without one, it follows whichever is the launch's latest. */
export function launchHandle(session: Session, id: string, own?: Started): Launch {
  const current = async () => own ?? (await requireLaunch(session, id));
  const taken = async () => {
    if (own) await requireTaken(session, own);
    return current();
  };
  // The gateway does not know a launch until its host has entered it.
  const onHost = () =>
    guarded(async () => {
      if (own) for await (const { result } of views(session, own, true)) if (result.run !== undefined) break;
      return id;
    });
  const handleOf = ({ runId }: RunRef) => session.client.workflow.getHandle(id, runId);

  const launch: Launch = {
    id,
    get isNew() {
      return own?.isNew ?? false;
    },
    status: () => guarded(async () => withHostsWord(session, await requireLaunch(session, id))),
    started: () =>
      guarded(async () => {
        const hasAnswered = own?.isNew === true && (await askForStart(session, own));
        return awaitAgentStart(session, await (hasAnswered ? current() : taken()));
      }),
    result: () => guarded(async () => withHostsWord(session, await readRun(session, await current(), true))),
    async *watch() {
      try {
        for await (const { result, step } of views(session, await taken(), true)) yield { result, step };
      } catch (error) {
        throw explained(error);
      }
    },
    pending: () => guarded(async () => readPending(session, await current())),
    async *logs(options) {
      for await (const entry of launch.logEntries(options)) yield entry.text;
    },
    async *logEntries(options = {}) {
      try {
        yield* logEntries(session, id, options);
      } catch (error) {
        throw explained(error);
      }
    },
    stop: () =>
      guarded(async () => {
        const view = await requireLaunch(session, id);
        if (hasEnded(view.result)) return withHostsWord(session, view);
        await handleOf(view)
          .cancel()
          .catch((error: unknown) => {
            if (!(error instanceof WorkflowNotFoundError)) throw error;
          });
        const ended = await unlessUnattended(session, view, STOP_PATIENCE_MS, (signal) =>
          readRun(session, view, true, signal),
        );
        if (ended) return ended.result;
        const warning = 'No worker is up for this launch. The stop is on record, and takes effect when one returns.';
        return { ...view.result, warnings: [...view.result.warnings, warning] };
      }),
    async resume(changes) {
      await (await launch.startResume(changes)).started();
      return launch;
    },
    startResume: (changes = {}) =>
      guarded(async () => {
        const parsed = parseChanges(changes);
        await requireWorker(session);
        own = await startResume(session, parseId(id), parsed);
        return launch;
      }),
    diff: (options) => text(launch.diffBytes(options)),
    async *diffBytes({ stat = false } = {}) {
      const response = await askGateway(session, id, `diff?stat=${String(stat)}`);
      try {
        yield* response;
      } catch (error) {
        throw gatewayUnavailable(`The diff was cut off: ${messageOf(error)}.`);
      }
    },
    apply: (options = {}) => guarded(() => applyLaunch(session, id, options)),
    push: (options = {}) => guarded(() => pushLaunch(session, id, options)),
    exec: async (command, options = {}) => execIn(session, await onHost(), command, options),
    spawn: async (options) => spawnIn(session, await onHost(), options),
    shell: (options) => launch.spawn({ ...options, size: options?.size ?? DEFAULT_SIZE }),
    attach: (options) => launch.spawn({ ...options, attach: true }),
    rm: (options = {}) => guarded(() => removeLaunch(session, id, options)),
    history: () => guarded(async () => historyToJSON(await handleOf(await current()).fetchHistory())),
  };
  return launch;
}

/**
 * Waits on the workflow's own word, for a moment. Following its history instead has the server read that after every
 * step, which holds up a quick launch. Whatever keeps the answer away is for that other way to deal with.
 */
async function askForStart(session: Session, { id, runId }: RunRef): Promise<boolean> {
  const { client } = session;
  const ask = () => client.workflow.getHandle(id, runId).executeUpdate('started');
  const enough = new AbortController();
  const timer = setTimeout(() => {
    enough.abort();
  }, ASK_MS);
  const hasAnswered = await abortable(session, AbortSignal.any([session.signal, enough.signal]), ask).then(
    Boolean,
    () => false,
  );
  clearTimeout(timer);
  return hasAnswered;
}

async function awaitAgentStart(session: Session, run: RunRef): Promise<Result> {
  let last: Result | undefined;
  for await ({ result: last } of views(session, run, true)) if (last.state === 'running' || last.agent) return last;
  const stopped = { code: 'STOPPED', message: `The launch ${run.id} was stopped before its agent started.` } as const;
  throw LaunchFailure.from(last?.failure ?? stopped, last);
}

/** A terminated workflow cannot tell how its launch was wound up. The host can, where its gateway is in reach. */
async function withHostsWord(session: Session, { id, runId, result, wasCutOff }: RunView): Promise<Result> {
  if (!wasCutOff) return result;
  try {
    const hosts = (await json(await askGateway(session, id, `result?runId=${runId}`))) as Result;
    const warnings = [...new Set([...result.warnings, ...hosts.warnings])];
    return { ...hosts, state: result.state, failure: undefined, steps: result.steps, ui: result.ui, warnings };
  } catch {
    return result;
  }
}
