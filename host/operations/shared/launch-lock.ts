import { launchRunning } from '../../../contract/failure.ts';
import type { KeyedMutex } from '../../../system/keyed-mutex.ts';
import type { OpenRun, RunContext, RunOptions } from '../../context/run-context.ts';
import { launchLockWait } from '../../lifecycle/admit.ts';
import { lastRun, type LaunchRecord } from '../../records/record.ts';
import { JOB_PREFIX, type Jobs } from '../../runtime/jobs.ts';
import type { Waits } from '../../runtime/waits.ts';

/** One apply, push, publish, snapshot or removal of the launch `id`. */
export interface Operation {
  id: string;
  /** The run id of the operation's own workflow. */
  operationId: string;
}

export interface LockDependencies {
  jobs: Pick<Jobs, 'join'>;
  waits: Pick<Waits, 'reporterFor'>;
  withLaunchLock: KeyedMutex;
}

/** Runs an operation while it holds its launch's lock. A second dispatch of the same operation waits for the first. */
export function runExclusively<T>(
  { jobs, waits, withLaunchLock }: LockDependencies,
  { id, operationId }: Operation,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  return jobs.join(JOB_PREFIX.operation + operationId, (signal) =>
    withLaunchLock(id, () => work(signal), launchLockWait(id, { signal, onWait: waits.reporterFor(operationId) })),
  );
}

/** Opens the launch's last run, and fails if that has not ended. */
export function openEndedRun(openRun: OpenRun, record: LaunchRecord, options: RunOptions): RunContext {
  const run = lastRun(record);
  if (!run.end) throw launchRunning(record.id);
  return openRun(record, run.id, options);
}
