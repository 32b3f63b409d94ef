import { randomUUID } from 'node:crypto';
import { LaunchFailure, toFailure } from '../contract/failure.ts';
import { parseGcOptions, parseWarmOptions, type Collected, type Warmed } from '../contract/operations.ts';
import { parseSpareRequest } from '../contract/parse-request.ts';
import type { Failure } from '../contract/result.ts';
import { listHosts } from './hosts.ts';
import { awaitClose } from './operations.ts';
import { explained, type Session } from './session.ts';
import { startUnder } from './start.ts';
import { requireWorker, unlessUnattended, WORKER_HINT } from './workers.ts';

type Answer<T> = { host: string } & ({ value: T; failure?: never } | { value?: never; failure: Failure });

const PATIENCE_MS = 15_000;

export async function collectGarbage(session: Session, given: unknown): Promise<Collected> {
  const options = parseGcOptions(given);
  const answers = await onEveryHost<Collected>(session, 'gc', [options]);
  const all = answers.flatMap(({ value }) => value ?? []);
  const failed = answers.flatMap(({ host, failure }) =>
    failure ? [{ id: `host ${host}`, reason: failure.message }] : [],
  );
  return {
    dryRun: options.dryRun ?? false,
    removed: all.flatMap(({ removed }) => removed),
    kept: [...all.flatMap(({ kept }) => kept), ...failed],
    leftovers: all.flatMap(({ leftovers }) => leftovers),
    spares: all.flatMap(({ spares }) => spares),
    snapshots: all.flatMap(({ snapshots }) => snapshots),
    hasMore: all.some(({ hasMore }) => hasMore),
  };
}

export async function warmHosts(session: Session, request: unknown, options: unknown): Promise<Warmed[]> {
  const answers = await onEveryHost<Warmed>(session, 'warm', [parseSpareRequest(request), parseWarmOptions(options)]);
  return answers.map(({ host, value, failure }) => value ?? { host, ready: 0, made: 0, failure });
}

/** Runs a short workflow for each host. One host's failure spares the others, and rejects only where all fail. */
async function onEveryHost<T>(session: Session, type: string, args: unknown[]): Promise<Answer<T>[]> {
  await requireWorker(session);
  const run = async (host: string, hostId: string) => {
    const started = await startUnder(session, `${type}/${randomUUID()}`, type, { args: [...args, hostId] });
    const value =
      started && (await unlessUnattended(session, started, PATIENCE_MS, (stop) => awaitClose(session, started, stop)));
    if (value) return value as T;
    // It must not begin by itself, long after the caller has gone.
    if (started) await session.client.workflow.getHandle(started.id).cancel();
    throw new LaunchFailure('NO_WORKER', `No worker is up on ${host}.`, { hint: WORKER_HINT });
  };
  const hosts = await listHosts(session.client, session.taskQueue);
  const answers = await Promise.all(
    hosts.map(({ name: host, hostId }): Promise<Answer<T>> =>
      run(host, hostId).then(
        (value) => ({ host, value }),
        (error: unknown) => ({ host, failure: toFailure(explained(error)) }),
      ),
    ),
  );
  const [first] = answers;
  if (first?.failure && answers.every(({ failure }) => failure)) throw LaunchFailure.from(first.failure);
  return answers;
}
