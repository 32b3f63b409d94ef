import { commandLine } from '../../contract/command-line.ts';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure, messageOf, toFailure } from '../../contract/failure.ts';
import { withDeadline } from '../../system/promises.ts';
import { reportWait, waitingFor } from '../../system/waits.ts';
import type { RunContext } from '../context/run-context.ts';
import { GitFailure } from '../git/failure.ts';
import { TooLargeError } from '../git/size-limit.ts';
import { discardBaselineIndexes } from './baseline.ts';
import type { SnapshotStore, SnapshotStores } from './store.ts';

export type GuardContext = Pick<RunContext, 'signal' | 'onWait' | 'snapshotTimeout' | 'reopen'>;

/** Git's message for a file of the workspace that it cannot read. The store is not at fault then. */
const UNREADABLE_FILE = /^error: open\(".*"\): /m;

/**
 * Every capture of a workspace runs through this. It ends the capture at `timing.snapshot`. If git fails, it repairs
 * the store and runs the capture once more.
 */
export function guardCapture<T>(
  stores: Pick<SnapshotStores, 'open'>,
  run: GuardContext,
  capture: (run: RunContext, store: SnapshotStore) => Promise<T>,
): Promise<T> {
  const limit = run.snapshotTimeout;
  const reason = new LaunchFailure(
    'SNAPSHOT_FAILED',
    `Reading the workspace took longer than timing.snapshot, ${limit}.`,
  );
  const guarded = withDeadline(run.signal, { ms: milliseconds(limit), reason }, (signal) => {
    const current = run.reopen({ signal });
    const store = stores.open(current);
    const { values } = current.report;
    const warnings = values.warnings?.slice();
    const captureAfterRepair = async (error: unknown) => {
      if (!(error instanceof GitFailure) || error.code === 'DISK_FULL' || UNREADABLE_FILE.test(error.output ?? ''))
        throw error;
      values.warnings = warnings;
      // The capture runs again even if this finds nothing, because another launch may have just repaired the store.
      const folder = await store.repair();
      if (folder !== undefined)
        current.report.warn(`The snapshot store was damaged. What could not be read is now in ${folder}.`);
      await discardBaselineIndexes(current);
      return capture(current, store);
    };
    return store.whileInUse(() => capture(current, store).catch(captureAfterRepair));
  });
  return reportWait(guarded, waitingFor('a snapshot of the workspace', run));
}

/** Reports any error of taking a snapshot as one failure, which says that the work is still in the workspace. */
export async function withSnapshotErrors<T>(
  run: Pick<RunContext, 'state' | 'workspace' | 'signal'>,
  snapshot: Promise<T>,
) {
  try {
    return await snapshot;
  } catch (error) {
    run.signal.throwIfAborted();
    const { code, hint, output } = toFailure(error);
    const remedy = error instanceof TooLargeError ? `${hint ?? ''} Then` : 'Fix the cause, then';
    throw new LaunchFailure(
      code === 'DISK_FULL' ? code : 'SNAPSHOT_FAILED',
      `The work could not be recorded: ${messageOf(error)}`,
      {
        hint:
          code === 'NO_WORKSPACE'
            ? hint
            : `It is still in ${run.workspace}. ${remedy} run \`${commandLine('snapshot', run.state.id)}\` to record it.`,
        output,
      },
    );
  }
}
