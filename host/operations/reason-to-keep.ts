import { milliseconds } from '../../contract/duration.ts';
import type { GcOptions } from '../../contract/operations.ts';
import type { OpenRun, RunContext, RunOptions } from '../context/run-context.ts';
import { diffTrees } from '../git/diff.ts';
import { treeOf, readRefs } from '../git/repository.ts';
import { deliveredTrees, findRun, lastRun, type LaunchRecord, type SnapshotRecord } from '../records/record.ts';
import type { RecordStore } from '../records/store.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import { BEFORE_SETUP, launchRef, SNAPSHOT_REFS } from '../snapshots/store-repository.ts';
import { findRemovalBlocker, type BlockerDependencies } from './removal-blocker.ts';
import { openEndedRun } from './shared/launch-lock.ts';

export interface KeepDependencies extends BlockerDependencies {
  records: Pick<RecordStore, 'read'>;
  openRun: OpenRun;
}

export const DEFAULT_GC_AGE = '7d';
export const ONLY_COPY = 'Its snapshot was not applied, and is all that is left of its work.';
export const tooRecent = (olderThan: string) => `It ended less than ${olderThan} ago.`;

export function isDelivered(record: LaunchRecord, snapshot: SnapshotRecord | undefined): boolean {
  return !snapshot?.fileCount || deliveredTrees(record).includes(snapshot.tree);
}

/** Why `gc` must not remove a launch. Undefined if it may. */
export async function findReasonToKeep(
  dependencies: KeepDependencies,
  id: string,
  { olderThan = DEFAULT_GC_AGE, snapshots: dropsSnapshots = false }: GcOptions,
  runOptions: Pick<RunOptions, 'signal' | 'workflowRunId'>,
): Promise<string | undefined> {
  const record = await dependencies.records.read(id);
  if (!record) return undefined;
  const { end } = lastRun(record);
  if (!end) return 'It is running.';
  if (Date.now() - end.at < milliseconds(olderThan)) return tooRecent(olderThan);

  const run = openEndedRun(dependencies.openRun, record, { ...runOptions, defaultErrorCode: 'CLEANUP_FAILED' });
  const blocker = await findRemovalBlocker(dependencies, run);
  if (blocker !== undefined) return `Its workspace ${blocker}.`;
  if (dropsSnapshots) return undefined;
  const { snapshot, workspace, lateWork: [late] = [] } = record;
  if (late) return `The host ${late.host} came back with work that is only in ${late.ref}.`;
  if (!isDelivered(record, snapshot) && (workspace?.state === 'removed' || !(await run.machine.kindOf(run.workspace))))
    return ONLY_COPY;
  const ref = await findWorkThatSetupUndid(run, dependencies.snapshots.open(run));
  return ref && `Setup may have undone work that is now only in ${ref}.`;
}

/** The ref of a snapshot that a resume took before its setup, unless that work was delivered or outlasted the setup. */
async function findWorkThatSetupUndid({ state: { record } }: Pick<RunContext, 'state'>, { onHost }: SnapshotStore) {
  const { repository, machine, gitDir } = onHost;
  if (record.runs.length === 1 || !(await machine.kindOf(gitDir))) return undefined;
  const prefix = launchRef(SNAPSHOT_REFS, record.id, '');
  for (const [ref, commit] of await readRefs(repository, [prefix])) {
    // An earlier launch with the same id may have left refs too.
    const run = ref.endsWith(BEFORE_SETUP) && findRun(record, ref.slice(prefix.length, -BEFORE_SETUP.length));
    if (!run || deliveredTrees(record).includes(await treeOf(repository, commit))) continue;
    const bySetup = await diffTrees(repository, commit, run.setupTrees?.after ?? record.snapshot?.tree ?? `${commit}^`);
    const work = new Set((await diffTrees(repository, `${commit}^`, commit)).map(({ path }) => path));
    if (bySetup.some(({ path }) => work.has(path))) return ref;
  }
  return undefined;
}
