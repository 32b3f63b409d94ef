import { join } from 'node:path';
import { LaunchFailure, toFailure, type FailureCode } from '../../contract/failure.ts';
import type { Failure } from '../../contract/result.ts';
import { readText, writeDurably } from '../../system/files.ts';
import type { Host } from '../host.ts';
import type { Run } from '../context/run-context.ts';
import { claimLaunch, openEndedRun, type Operation } from './claim.ts';

/** Gives an apply or a push one outcome, however often it is dispatched, and a folder to keep its stages in. */
export function performOperation<T>(
  host: Host,
  operation: Operation,
  failsAs: FailureCode,
  work: (run: Run, folder: string) => Promise<T>,
): Promise<T> {
  return claimLaunch(host, operation, async (signal) => {
    const run = openEndedRun(host, await host.records.require(operation.id), signal, failsAs).onHost;
    const folder = join(host.home.launch(run.id), 'operations', operation.operationId);
    const outcome = await once<{ value: T } | { failure: Failure }>(folder, 'outcome', async () => {
      try {
        return { value: await work(run, folder) };
      } catch (error) {
        signal.throwIfAborted();
        return { failure: toFailure(error, failsAs) };
      }
    });
    await Promise.all([gitDirIn(folder), join(folder, 'verify')].map((path) => run.machine.remove(path)));
    if ('failure' in outcome) throw LaunchFailure.from(outcome.failure);
    return outcome.value;
  });
}

/** Where an operation keeps the objects that it makes, until they land. */
export function gitDirIn(folder: string): string {
  return join(folder, 'git');
}

/** Does a stage once: a second dispatch, after a crash, reads what the first found. */
export async function once<T>(folder: string, stage: string, work: () => Promise<T>): Promise<T> {
  const path = join(folder, `${stage}.json`);
  const saved = await readText(path);
  if (saved !== undefined) return JSON.parse(saved) as T;
  const value = await work();
  await writeDurably(path, JSON.stringify(value));
  return value;
}
