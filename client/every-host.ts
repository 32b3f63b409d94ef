import { randomUUID } from 'node:crypto';
import { LaunchFailure, toFailure } from '../contract/failure.ts';
import { parseGcOptions, parseWarmOptions, type Collected, type Warmed } from '../contract/operations.ts';
import { parseSpareRequest } from '../contract/parse-request.ts';
import type { Failure } from '../contract/result.ts';
import {
  addUp,
  mergeGroups,
  parseDiskOptions,
  parseUsageOptions,
  type DiskUsage,
  type Usage,
} from '../contract/usage.ts';
import { releaseReserve } from '../system/disk-reserve.ts';
import { readHostStatus, requireNotDown } from './host-status.ts';
import { listHosts } from './hosts.ts';
import { awaitClose } from './operations.ts';
import { announceWaits, whilePolling } from './pending.ts';
import { mapTemporalError, type Session } from './session.ts';
import { startWorkflow } from './start.ts';
import { requireWorker, WORKER_HINT } from './workers.ts';

type HostOutcome<T> = { host: string } & ({ value: T; failure?: never } | { value?: never; failure: Failure });

const NO_WORKER_TIMEOUT_MS = 15_000;

export async function collectGarbage(session: Session, uncheckedOptions: unknown): Promise<Collected> {
  const options = parseGcOptions(uncheckedOptions);
  await releaseReserve(session.home, 'removal');
  const outcomes = await onEveryHost<Collected>(session, 'gc', [options]);
  const collected = outcomes.flatMap(({ value }) => value ?? []);
  const failed = outcomes.flatMap(({ host, failure }) =>
    failure ? [{ id: `host ${host}`, reason: failure.message }] : [],
  );
  return {
    dryRun: options.dryRun ?? false,
    removed: collected.flatMap(({ removed }) => removed),
    kept: [...collected.flatMap(({ kept }) => kept), ...failed],
    leftovers: collected.flatMap(({ leftovers }) => leftovers),
    spares: collected.flatMap(({ spares }) => spares),
    snapshots: collected.flatMap(({ snapshots }) => snapshots),
    hasMore: collected.some(({ hasMore }) => hasMore),
  };
}

export async function warmHosts(session: Session, request: unknown, options: unknown): Promise<Warmed[]> {
  const outcomes = await onEveryHost<Warmed>(session, 'warm', [parseSpareRequest(request), parseWarmOptions(options)]);
  return outcomes.map(({ host, value, failure }) => value ?? { host, ready: 0, made: 0, failure });
}

export async function addUpUsage(session: Session, options: unknown): Promise<Usage> {
  const outcomes = await onEveryHost<Usage>(session, 'usage', [parseUsageOptions(options)]);
  const reports = outcomes.flatMap(({ value }) => value ?? []);
  return {
    groups: mergeGroups(reports.flatMap(({ groups }) => groups)),
    total: addUp(reports.map(({ total }) => total)),
    hosts: reports.flatMap(({ hosts }) => hosts),
    warnings: outcomes.flatMap(({ host, value, failure }) =>
      value ? value.warnings : [`The runs on ${host} are not counted: ${failure.message}`],
    ),
  };
}

export async function measureDisks(session: Session, options: unknown): Promise<DiskUsage[]> {
  const outcomes = await onEveryHost<DiskUsage>(session, 'du', [parseDiskOptions(options)]);
  return outcomes.map(
    ({ host, value, failure }) => value ?? { host, parts: [], launches: [], warnings: [failure.message] },
  );
}

/**
 * Runs one workflow for each host. A failure on one host does not affect the others. Rejects only if every host fails.
 */
async function onEveryHost<T>(session: Session, type: string, args: unknown[]): Promise<HostOutcome<T>[]> {
  await requireWorker(session);
  const run = async (host: string, hostId: string) => {
    await requireNotDown(session, hostId);
    const started = await startWorkflow(session, `${type}/${randomUUID()}`, type, { args: [...args, hostId] });
    const value =
      started &&
      (await whilePolling(session, started, announceWaits(session, NO_WORKER_TIMEOUT_MS), (signal) =>
        awaitClose(session, started, signal),
      ));
    if (value) return value as T;
    // Cancel the workflow, or it would run whenever the host's worker returns, long after the caller has gone.
    if (started) await session.client.workflow.getHandle(started.id).cancel();
    throw new LaunchFailure('NO_WORKER', `No worker is up on ${host}.`, { hint: WORKER_HINT });
  };
  // Temporal lists a host as polling for a while after it has died.
  const polling = await listHosts(session.client, session.taskQueue);
  const statuses = await Promise.all(polling.map(({ hostId }) => readHostStatus(session, hostId)));
  const hosts = polling.filter((_, index) => statuses[index]?.state !== 'gone');
  if (hosts.length === 0) throw new LaunchFailure('NO_WORKER', 'No host is up.', { hint: WORKER_HINT });
  const outcomes = await Promise.all(
    hosts.map(({ name: host, hostId }): Promise<HostOutcome<T>> =>
      run(host, hostId).then(
        (value) => ({ host, value }),
        (error: unknown) => ({ host, failure: toFailure(mapTemporalError(error)) }),
      ),
    ),
  );
  const [first] = outcomes;
  if (first?.failure && outcomes.every(({ failure }) => failure)) throw LaunchFailure.from(first.failure);
  return outcomes;
}
