import { LaunchFailure } from '../../contract/failure.ts';
import { outputPathsOf } from '../../contract/request.ts';
import type { Home } from '../../system/home.ts';
import { generatedBranchOf } from '../../system/launch-name.ts';
import type { RunContext } from '../context/run-context.ts';
import { setupsOf, type Start } from '../records/record.ts';
import type { RecordStore } from '../records/store.ts';
import type { InheritedWork } from '../records/work.ts';
import { requireSnapshot } from '../snapshots/read-back.ts';
import type { SnapshotStore, SnapshotStores } from '../snapshots/store.ts';
import { DELIVERY_REFS, launchRef, SNAPSHOT_REFS } from '../snapshots/store-repository.ts';
import { findSource, requireAgreement, type Source } from './source.ts';

export interface AdoptDependencies {
  home: Home;
  records: Pick<RecordStore, 'read'>;
  snapshots: Pick<SnapshotStores, 'open'>;
}

/**
 * Records, once, where a launch with `from` or `rerunOf` starts. From then on it does not depend on its source, which may
 * be resumed or removed.
 */
export async function adoptSource({ home, records, snapshots }: AdoptDependencies, run: RunContext): Promise<void> {
  const { state, onHost } = run;
  const { id, request, record } = state;
  const source = (record.start ?? record.checkout) ? undefined : await findSource(records, request);
  if (!source) return;
  // The source may have been removed since the launch was admitted, and its id used again.
  requireAgreement(source, request);
  const store = snapshots.open(run);
  const start = request.rerunOf === undefined ? await latestStateOf(source, store) : firstStateOf(source);
  const work = start?.work && (await pinWork(store, id, start.work));
  await onHost.machine.remove(home.history(id));
  if (work && (await onHost.machine.kindOf(home.history(source.record.id))))
    await onHost.machine.copy(home.history(source.record.id), home.history(id));
  await state.update((latest) => {
    latest.start = start && { ...start, work };
    if (request.rerunOf !== undefined)
      latest.companions = { ...source.record.companions, ...source.record.replacedCompanions };
    if (work) Object.assign(latest, { inheritedSetups: work.setups, applied: work.applied, pushed: work.pushed });
  });
}

function firstStateOf({ record, request, head }: Source): Start | undefined {
  if (request.from !== undefined && !record.start) {
    throw new LaunchFailure('NO_SNAPSHOT', `The launch ${record.id} never got the work of ${request.from}.`, {
      hint: `Start a new launch with --from ${request.from}.`,
    });
  }
  return head === undefined
    ? undefined
    : { head, work: record.start?.work, repoConfigCommit: record.repoConfig?.firstCommit };
}

/** A finished launch's head and last snapshot, with what a later delivery needs to know of them. */
export async function latestStateOf({ record, request, head = '' }: Source, store: SnapshotStore): Promise<Start> {
  const snapshot = await requireSnapshot(store, record);
  const { applied = [], pushed = [], checkout } = record;
  // A generated branch belongs to the source alone. A selected one is the new launch's own too.
  const isSelected = (request.contribution ?? request.branch) !== undefined;
  const generated = isSelected ? undefined : (checkout?.branch ?? generatedBranchOf(record.id));
  const work = {
    snapshot: { ...snapshot, tip: undefined, published: undefined },
    setups: setupsOf(record),
    outputs: [...(record.start?.work?.outputs ?? []), ...outputPathsOf(request)],
    applied,
    pushed: pushed.map((push) => ({ ...push, branch: push.branch ?? generated })),
  };
  return { head, work };
}

/** Gives the work refs of the launch `id`, because `gc` drops those of a launch that was removed. */
export async function pinWork({ onHost }: SnapshotStore, id: string, work: InheritedWork): Promise<InheritedWork> {
  const ref = launchRef(SNAPSHOT_REFS, id, `start-${work.snapshot.commit.slice(0, 12)}`);
  await onHost.pin(ref, work.snapshot.commit);
  const trees = [
    ...work.setups.flatMap(({ before, after = before }) => [before, after]),
    ...[...work.applied, ...work.pushed].map(({ tree, delivery }) => delivery?.tree ?? tree),
  ];
  for (const tree of new Set(trees)) await onHost.pin(launchRef(DELIVERY_REFS, id, tree), tree);
  return { ...work, snapshot: { ...work.snapshot, ref } };
}
