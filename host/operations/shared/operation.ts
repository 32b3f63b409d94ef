import { join } from 'node:path';
import { LaunchFailure, toFailure } from '../../../contract/failure.ts';
import type { FailureCode } from '../../../contract/failure-codes.ts';
import type { Failure } from '../../../contract/result.ts';
import { readText, writeDurably } from '../../../system/files.ts';
import type { Home } from '../../../system/home.ts';
import type { OpenRun, RunContext } from '../../context/run-context.ts';
import type { GrantBroker } from '../../delivery/host-access.ts';
import type { RecordStore } from '../../records/store.ts';
import type { SnapshotStores } from '../../snapshots/store.ts';
import { openEndedRun, runExclusively, type LockDependencies, type Operation } from './launch-lock.ts';

export interface OperationDependencies extends LockDependencies {
  home: Home;
  records: Pick<RecordStore, 'require'>;
  openRun: OpenRun;
  snapshots: Pick<SnapshotStores, 'open'>;
  broker: GrantBroker;
  /** The secrets that the worker knows. */
  secrets: () => string[];
}

/** The private folder of one operation. */
export interface OperationFolder {
  operationId: string;
  /** The git directory for the objects that the operation creates, until they reach their destination. */
  gitDir: string;
  /** Where the user's hooks and the `verify` command run. */
  temporaryCheckout: string;
  /** Runs a stage and saves its result. After a crash, the saved result is returned instead. */
  runOnce: <T>(stage: string, work: () => Promise<T>) => Promise<T>;
}

/** Gives an operation exactly one outcome, however often Temporal dispatches it. It works on the worker's host. */
export function performOperation<T>(
  dependencies: OperationDependencies,
  operation: Operation,
  defaultErrorCode: FailureCode,
  work: (run: RunContext, folder: OperationFolder) => Promise<T>,
): Promise<T> {
  const { home, records, openRun } = dependencies;
  return runExclusively(dependencies, operation, async (signal) => {
    const run = openEndedRun(openRun, await records.require(operation.id), {
      signal,
      defaultErrorCode,
      isOnHost: true,
    });
    const folder = openOperationFolder(home, operation);
    const outcome = await folder.runOnce<{ value: T } | { failure: Failure }>('outcome', async () => {
      try {
        return { value: await work(run, folder) };
      } catch (error) {
        signal.throwIfAborted();
        return { failure: toFailure(error, defaultErrorCode) };
      }
    });
    await Promise.all([folder.gitDir, folder.temporaryCheckout].map((path) => run.machine.remove(path)));
    if ('failure' in outcome) throw LaunchFailure.from(outcome.failure);
    return outcome.value;
  });
}

function openOperationFolder(home: Home, { id, operationId }: Operation): OperationFolder {
  const folder = join(home.launch(id), 'operations', operationId);
  return {
    operationId,
    gitDir: join(folder, 'git'),
    temporaryCheckout: join(folder, 'verify'),
    async runOnce<T>(stage: string, work: () => Promise<T>) {
      const path = join(folder, `${stage}.json`);
      const saved = await readText(path);
      if (saved !== undefined) return JSON.parse(saved) as T;
      const value = await work();
      await writeDurably(path, JSON.stringify(value));
      return value;
    },
  };
}
