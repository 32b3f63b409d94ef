// What a scripted worker keeps in memory in place of a host's records, and the made-up values of its results.
import { EventEmitter } from 'node:events';
import type { Question } from '../contract/activity.ts';
import { launchExists, launchNotFound } from '../contract/failure.ts';
import { parseWholeRequest } from '../contract/parse-request.ts';
import { SELECTION_FIELDS, type LaunchInput, type LaunchRequest } from '../contract/request.ts';
import type { Result, Snapshot } from '../contract/result.ts';
import { resumedRequest } from '../contract/resume.ts';
import { isSameRequest } from '../contract/same-request.ts';
import { emptyResult } from '../contract/steps.ts';
import type { ParsedRunInput } from '../host/lifecycle/run-input.ts';
import type { RunKey } from '../host/records/run-state.ts';
import { shortHash } from '../system/home.ts';

export interface ScriptedLaunch {
  /** The request as the caller gave it. */
  given: LaunchInput;
  /** The request of the latest run. */
  request: LaunchRequest;
  run: number;
  runId: string;
  isSync: boolean;
  /** The latest run's result so far. */
  result: Result;
  /** The fields of the result that a resume starts with. */
  checkout?: Pick<Result, 'branch' | 'head' | 'base'>;
  snapshot?: Snapshot;
  message?: string;
  /** Aborts when the run closes. */
  closed: AbortController;
  turnEnded: AbortController;
  question?: Question;
  /** Emits `change` when `question` has changed or the turn has ended, and a question's id with its answer. */
  events: EventEmitter;
}

export type Launches = Map<string, ScriptedLaunch>;

export function requireLaunch(launches: Launches, id: string): ScriptedLaunch {
  const launch = launches.get(id);
  if (!launch) throw launchNotFound(id);
  return launch;
}

/** Adds a run, by a host's rules. Returns the result of the same launch instead, if that has run before. */
export function admit(launches: Launches, { id, runId }: RunKey, input: ParsedRunInput): Result | undefined {
  const newRun = {
    runId,
    result: emptyResult(id),
    message: undefined,
    closed: new AbortController(),
    turnEnded: new AbortController(),
  };
  if (input.kind === 'resume') {
    const launch = requireLaunch(launches, id);
    const { sync, without = [], ...changes } = input.request;
    const kept = Object.entries(launch.request).filter(([field]) => !without.some((dropped) => dropped === field));
    const request = resumedRequest(Object.fromEntries(kept) as LaunchRequest, changes);
    Object.assign(launch, { ...newRun, request, run: launch.run + 1, isSync: sync !== undefined });
    return undefined;
  }
  const [given, existing] = [input.request, launches.get(id)];
  if (existing && !isSameRequest(existing.given, given)) throw launchExists(id);
  if (existing) return existing.result;
  const source = given.from === undefined ? undefined : requireLaunch(launches, given.from).request;
  const inherited = Object.fromEntries(SELECTION_FIELDS.map((field) => [field, source?.[field]]));
  const request = parseWholeRequest({ ...inherited, ...given });
  launches.set(id, { ...newRun, given, request, run: 1, isSync: false, events: new EventEmitter() });
  return undefined;
}

/** A commit id that is the same for the same words. */
export function madeUpCommit(...words: unknown[]): string {
  return shortHash(JSON.stringify(words)).repeat(3).slice(0, 40);
}

export function madeUpSnapshot({ result: { id }, run }: ScriptedLaunch, given: Partial<Snapshot> = {}): Snapshot {
  const { files = [] } = given;
  const commit = madeUpCommit('snapshot', id, run);
  return {
    commit,
    ref: `refs/slipway/snapshots/${commit}`,
    repo: '/scripted',
    files,
    fileCount: files.length,
    ...given,
  };
}
