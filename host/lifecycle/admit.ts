import { isPrompted } from '../../contract/agent.ts';
import { launchExists, launchNotFound } from '../../contract/failure.ts';
import type { LaunchRequest, RequestChanges } from '../../contract/request.ts';
import type { Result } from '../../contract/result.ts';
import { resumedRequest } from '../../contract/resume.ts';
import { isSameRequest } from '../../contract/same-request.ts';
import type { RunInput } from '../../contract/steps.ts';
import type { Home } from '../../system/home.ts';
import type { KeyedMutex } from '../../system/keyed-mutex.ts';
import { waitFor, waitingFor, type Wait, type Waiter } from '../../system/waits.ts';
import { findAgent } from '../agents/catalogue.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import { profileOf } from '../proxy/policy.ts';
import { archiveRuns } from '../records/archive.ts';
import { logSize } from '../records/log.ts';
import { findRun, lastRun, RECORD_VERSION, resultOf, type LaunchRecord } from '../records/record.ts';
import type { RunKey } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import type { Waits } from '../runtime/waits.ts';
import type { Capacity } from './capacity.ts';
import type { RunCloser } from './close.ts';
import { requireContainment, withDefaultExecutor } from './containment.ts';
import { parseRunInput, requireSupported, type ParsedRunInput } from './run-input.ts';

export interface AdmitDependencies extends WorkerSettings {
  home: Home;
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
  return waitingFor(`an apply, push, snapshot or removal of ${id}, which \`slipway stop ${id}\` ends`, waiter);
}

async function addRun(dependencies: AdmitDependencies, { id, runId }: RunKey, input: ParsedRunInput, waiter: Waiter) {
  const { config, home, temporal, records, closer } = dependencies;
  const existing = await records.read(id);
  if (findRun(existing, runId)) return undefined;

  let request;
  if (input.kind === 'resume') {
    if (!existing) throw launchNotFound(id);
    request = resumedRequest(requestToResume(existing, input.request), input.request, existing.checkout);
    findAgent(config, request.agent);
    requireContainment(dependencies, request, profileOf(config, existing));
  } else {
    request = withDefaultExecutor(config, input.request);
    const isRepeat = (first: LaunchRequest) =>
      [input.request, withDefaultExecutor(config, input.request)].some((it) => isSameRequest(first, it));
    // On a file system that ignores case, two ids can lead to the same record.
    if (existing && (existing.id !== id || !isRepeat(existing.runs[0].request))) throw launchExists(id);
    if (!existing) requireContainment(dependencies, request);
  }
  if (existing) {
    // Temporal allows one open run for each id, and that is this one. So the previous run's workflow has closed.
    await waitFor(closer.closeAbandoned(id, lastRun(existing)), waitingFor('the last run to be closed', waiter));
    const closed = await records.require(id);
    if (input.kind === 'launch') return resultOf(closed, lastRun(closed));
    await archiveRuns(dependencies, closed);
  }

  const run = { id: runId, temporal, request, logOffset: await logSize(home, id), steps: {} };
  await records.replace(id, (record) => {
    if (record && !findRun(record, runId)) record.runs.push(run);
    return record ?? { version: RECORD_VERSION, id, runs: [run] };
  });
  return undefined;
}

/**
 * The request that a resume starts from. A new prompt goes to the last agent that had a prompt, even if a later run was
 * a plain command.
 */
function requestToResume(record: LaunchRecord, changes: RequestChanges): LaunchRequest {
  const { request } = lastRun(record);
  const prompted = record.runs.findLast((run) => isPrompted(run.request.agent));
  const { prompt, interactive } = changes.agent ?? {};
  const agent = { ...(prompt === undefined ? request : (prompted?.request ?? request)).agent };
  // In an interactive run, the person types the next prompt.
  if (interactive) delete agent.prompt;
  // `continue` applies only to the run that it was given for.
  delete agent.continue;
  return { ...request, agent };
}
