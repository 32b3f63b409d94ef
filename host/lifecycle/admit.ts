import { commandLine } from '../../contract/command-line.ts';
import type { Config } from '../../contract/config.ts';
import { launchExists, launchNotFound } from '../../contract/failure.ts';
import type { LaunchInput } from '../../contract/request.ts';
import type { Result } from '../../contract/result.ts';
import { isSameRequest } from '../../contract/same-request.ts';
import type { RunInput } from '../../contract/steps.ts';
import type { Home } from '../../system/home.ts';
import type { KeyedMutex } from '../../system/keyed-mutex.ts';
import { waitFor, waitingFor, type Wait, type Waiter } from '../../system/waits.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import { archiveRuns } from '../records/archive.ts';
import { logSize } from '../records/log.ts';
import { countAttemptHere, ensurePublications } from '../records/publications.ts';
import { findRun, lastRun, RECORD_VERSION, resultOf, type LaunchRecord } from '../records/record.ts';
import type { RunKey } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import type { Waits } from '../runtime/waits.ts';
import type { Capacity } from './capacity.ts';
import type { RunCloser } from './close.ts';
import { withDefaultExecutor } from './containment.ts';
import { parseRunInput, requireSupported, type ParsedRunInput } from './run-input.ts';
import { requestOfLaunch, requestOfResume } from './run-request.ts';

export interface AdmitDependencies extends WorkerSettings {
  home: Home;
  hostId: string;
  /** Names the Temporal server and namespace that this worker serves. */
  temporal: string;
  records: Pick<RecordStore, 'read' | 'require' | 'replace' | 'update'>;
  capacity: Pick<Capacity, 'releaseReservation'>;
  waits: Pick<Waits, 'reporterFor'>;
  withLaunchLock: KeyedMutex;
  closer: Pick<RunCloser, 'closeAbandoned'>;
}

/**
 * Adds a run to its launch's record, once, or refuses it and changes nothing. A launch that this host already has a
 * record of is not run again, even if Temporal allows its id to be reused or has deleted its history. Its earlier
 * result is returned instead.
 */
export function admitRun(
  dependencies: AdmitDependencies,
  key: RunKey,
  input: RunInput,
  signal: AbortSignal,
): Promise<Result | undefined> {
  const { config, capacity, waits, withLaunchLock } = dependencies;
  const waiter = { signal, onWait: waits.reporterFor(key.runId) };
  const parsed = parseRunInput(key.id, input);
  requireSupported(config, parsed.request);
  return withLaunchLock(
    key.id,
    () => addRun(dependencies, key, parsed, waiter),
    launchLockWait(key.id, waiter),
  ).finally(() => capacity.releaseReservation(key.runId));
}

/** The wait for a launch's lock. */
export function launchLockWait(id: string, waiter: Waiter): Wait {
  return waitingFor(`an apply, push, snapshot or removal of ${id}, which \`${commandLine('stop', id)}\` ends`, waiter);
}

async function addRun(dependencies: AdmitDependencies, { id, runId }: RunKey, input: ParsedRunInput, waiter: Waiter) {
  const { config, home, temporal, records, closer } = dependencies;
  const existing = await records.read(id);
  if (findRun(existing, runId)) return undefined;
  // Temporal allows one open run for each id, and that is this one. So the previous run's workflow has closed.
  const closeLastRun = async (record: LaunchRecord) => {
    await waitFor(closer.closeAbandoned(id, lastRun(record)), waitingFor('the last run to be closed', waiter));
    return records.require(id);
  };

  let runRequest;
  if (input.kind === 'resume') {
    if (!existing) throw launchNotFound(id);
    runRequest = await requestOfResume(dependencies, existing, input.request);
    await archiveRuns(dependencies, await closeLastRun(existing));
  } else if (existing) {
    // On a file system that ignores case, two ids can lead to the same record.
    if (existing.id !== id || !isRepeat(config, existing, input.request)) throw launchExists(id);
    const closed = await closeLastRun(existing);
    return resultOf(closed, lastRun(closed));
  } else runRequest = await requestOfLaunch(dependencies, input.request);

  const run = { id: runId, temporal, ...runRequest, logOffset: await logSize(home, id), steps: {} };
  const given = input.kind === 'launch' && !isSameRequest(input.request, run.request) ? input.request : undefined;
  await records.replace(id, (record) => {
    if (record && !findRun(record, runId)) {
      countAttemptHere(record, dependencies.hostId);
      record.runs.push(run);
    }
    const next: LaunchRecord = record ?? { version: RECORD_VERSION, id, given, runs: [run] };
    if (run.request.publish) ensurePublications(next);
    return next;
  });
  return undefined;
}

function isRepeat(config: Config, { given, runs: [{ request }] }: LaunchRecord, input: LaunchInput): boolean {
  const firsts = [request, ...(given ? [given as LaunchInput] : [])];
  return firsts.some((first) => [input, withDefaultExecutor(config, input)].some((it) => isSameRequest(first, it)));
}
