import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { LaunchFailure, toFailure } from '../../../contract/failure.ts';
import type { FailureCode } from '../../../contract/failure-codes.ts';
import type { Failure } from '../../../contract/result.ts';
import { makeFolderDurably, readText, writeDurably, writeDurablySync } from '../../../system/files.ts';
import type { Home } from '../../../system/home.ts';
import type { Machine } from '../../../system/machine.ts';
import type { OpenRun, RunContext } from '../../context/run-context.ts';
import type { GrantBroker } from '../../delivery/host-access.ts';
import type { Links } from '../../machines/links.ts';
import type { Proxies } from '../../proxy/proxies.ts';
import type { RecordStore } from '../../records/store.ts';
import type { SnapshotStores } from '../../snapshots/store.ts';
import type { SharedStorage } from '../../storage/shared-storage.ts';
import { openEndedRun, runExclusively, type LockDependencies, type Operation } from './launch-lock.ts';

export interface OperationDependencies extends LockDependencies {
  home: Home;
  records: Pick<RecordStore, 'require'>;
  openRun: OpenRun;
  snapshots: Pick<SnapshotStores, 'open'>;
  broker: GrantBroker;
  links: Pick<Links, 'close'>;
  proxies: Pick<Proxies, 'close'>;
  /** The secrets that the worker knows. */
  secrets: () => string[];
  storage: Pick<SharedStorage, 'requireOwner'> | undefined;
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
  /**
   * Call this before each change outside this folder. It fails if another host owns the launch now. After it, the
   * operation cannot be stopped.
   */
  beginWriting: () => Promise<void>;
  hasBegunWriting: () => boolean;
  /** The folder for one attempt, from 1, of an operation that may have to start again. */
  forAttempt: (attempt: number) => OperationFolder;
}

const WRITING_MARKER = 'writing';

/** Gives an operation exactly one outcome, however often Temporal dispatches it. It works on the worker's host. */
export function performOperation<T>(
  dependencies: OperationDependencies,
  operation: Operation,
  defaultErrorCode: FailureCode,
  work: (run: RunContext, folder: OperationFolder) => Promise<T>,
): Promise<T> {
  const { home, records, openRun, snapshots, storage } = dependencies;
  return runExclusively(dependencies, operation, async (signal) => {
    const run = openEndedRun(openRun, await records.require(operation.id), {
      signal,
      defaultErrorCode,
      isOnHost: true,
      workflowRunId: operation.operationId,
    });
    const requireOwner = async () => storage?.requireOwner(run.state.record);
    const folder = openOperationFolder(home, operation, { signal, requireOwner });
    const outcome = await folder.runOnce<{ value: T } | { failure: Failure }>('outcome', async () => {
      try {
        return { value: await snapshots.open(run).whileInUse(() => work(run, folder)) };
      } catch (error) {
        signal.throwIfAborted();
        return { failure: toFailure(error, defaultErrorCode) };
      }
    });
    await removeWorkingFiles(run.machine, home, operation);
    if ('failure' in outcome) throw LaunchFailure.from(outcome.failure);
    return outcome.value;
  });
}

/** Removes an operation's repositories and checkouts, and keeps the saved results of its stages. */
export async function removeWorkingFiles(machine: Machine, home: Home, operation: Operation): Promise<void> {
  const folder = folderOf(home, operation);
  for (const name of (await machine.list(folder)) ?? [])
    if (/^(?:git|verify)(?:-\d+)?$/.test(name)) await machine.remove(join(folder, name));
}

export function hasBegunWriting(home: Home, operation: Operation): boolean {
  return existsSync(join(folderOf(home, operation), WRITING_MARKER));
}

function folderOf(home: Home, { id, operationId }: Operation): string {
  return join(home.launch(id), 'operations', operationId);
}

function openOperationFolder(
  home: Home,
  operation: Operation,
  guards: { signal: AbortSignal; requireOwner: () => Promise<unknown> },
  suffix = '',
): OperationFolder {
  const folder = folderOf(home, operation);
  return {
    operationId: operation.operationId + suffix,
    gitDir: join(folder, `git${suffix}`),
    temporaryCheckout: join(folder, `verify${suffix}`),
    async runOnce<T>(stage: string, work: () => Promise<T>) {
      const path = join(folder, `${stage}${suffix}.json`);
      const saved = await readText(path);
      if (saved !== undefined) return JSON.parse(saved) as T;
      const value = await work();
      await writeDurably(path, JSON.stringify(value));
      return value;
    },
    async beginWriting() {
      await guards.requireOwner();
      await makeFolderDurably(folder);
      // Both happen in one tick, so a stop comes either before the check or after the marker.
      guards.signal.throwIfAborted();
      writeDurablySync(join(folder, WRITING_MARKER), '');
    },
    hasBegunWriting: () => hasBegunWriting(home, operation),
    forAttempt: (attempt) => openOperationFolder(home, operation, guards, attempt === 1 ? '' : `-${attempt}`),
  };
}
