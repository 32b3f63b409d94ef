import { LIMITS } from '../../contract/fields.ts';
import { launchName } from '../../system/launch-name.ts';
import { recordablePath } from '../delivery/gate.ts';
import type { Scratch } from '../delivery/scratch.ts';
import { displayMaskedPath } from '../delivery/secret-forms.ts';
import { diffTrees, listFiles } from '../git/diff.ts';
import { importObjects } from '../git/objects.ts';
import { treeOf, excluding } from '../git/repository.ts';
import { addShallowCommits, readShallowCommits } from '../git/shallow.ts';
import type { SnapshotRecord } from '../records/record.ts';
import { checkoutOf, type RunState } from '../records/run-state.ts';
import { ensureHistory } from '../snapshots/history.ts';
import { capFiles } from '../snapshots/snapshot.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import { DELIVERY_REFS, launchRef, SNAPSHOT_REFS } from '../snapshots/store-repository.ts';
import type { Fetched } from './fetch.ts';
import { moveRecordedTrees, type MergedWork } from './merge.ts';

export interface SyncResult {
  before: SnapshotRecord;
  fetched: Fetched & { commit: string };
  merged: MergedWork;
  /** See `formsOf`. */
  secretForms: string[];
}

/**
 * Makes the merged work the launch's snapshot, in one write of the record. The workspace follows afterwards, and
 * `pendingSync` says so until it has.
 */
export async function saveMergedWork(state: RunState, store: SnapshotStore, scratch: Scratch, result: SyncResult) {
  const { before, fetched, merged, secretForms } = result;
  const { repository } = scratch;
  const old = checkoutOf(state);
  const { head, tree, heads, upstream, conflicts } = merged;
  const keyFiles = state.request.warm?.keyFiles?.map((pattern) => `:(glob)${pattern}`) ?? [];
  const isWarmStale = keyFiles.length > 0 && (await diffTrees(repository, before.tree, tree, keyFiles)).length > 0;

  const ref = launchRef(SNAPSHOT_REFS, state.id, `${state.runId}-synced`);
  const commit = await repository.run(['commit-tree', '-p', head, '-m', `Snapshot of ${launchName(state.id)}`, tree]);
  await copyToStore(state.id, store, scratch, [head, fetched.base.commit], [commit, ...merged.movedTrees.values()]);
  await store.onHost.pin(ref, commit);
  for (const moved of merged.movedTrees.values())
    await store.onHost.pin(launchRef(DELIVERY_REFS, state.id, moved), moved);
  if (heads.some((other) => other !== head)) await ensureHistory(store, head);

  const display = (path: string) => displayMaskedPath(secretForms, path);
  const unmerged = [...(before.work?.unmerged ?? []), ...conflicts.map((path) => recordablePath(secretForms, path))];
  const snapshot = {
    ...before,
    ...{ commit, ref, tree, ...capFiles(listFiles(await diffTrees(repository, head, tree), display)) },
    ...(head !== old.head && { tip: undefined, published: undefined }),
    work: before.work && { ...before.work, heads, upstream, unmerged: [...new Set(unmerged)] },
  };
  const headTree = await treeOf(repository, head);
  await state.update((record, { sync }) => {
    if (head !== old.head) moveRecordedTrees(record, merged, headTree);
    record.checkout = { ...old, head, base: fetched.base, tip: head === old.head ? old.tip : undefined };
    record.snapshot = { ...snapshot, runId: '' };
    const pendingSync = {
      before: { head: old.head, base: old.base.commit, tree: before.tree },
      commit: fetched.commit,
      refs: fetched.refs,
    };
    record.workspace &&= { ...record.workspace, pendingSync, ...(isWarmStale && { warmed: undefined }) };
    const listed = conflicts.slice(0, LIMITS.listedFiles).map(display);
    if (sync)
      sync.done = { commit: fetched.commit, previousHead: old.head, previousSnapshot: before.ref, conflicts: listed };
  });
}

async function copyToStore(
  id: string,
  { onHost }: SnapshotStore,
  scratch: Scratch,
  commits: string[],
  others: string[],
) {
  const shallowCommits = await readShallowCommits(scratch.machine, scratch.gitDir);
  const boundary = shallowCommits.map((commit) => `--shallow ${commit}`);
  const copy = (revisions: string[]) => importObjects(onHost, [scratch.gitDir], [...boundary, ...revisions]);
  for (const commit of commits) await onHost.pinHead(id, commit, (present) => copy([commit, ...excluding(present)]));
  await addShallowCommits(onHost.machine, onHost.gitDir, shallowCommits);
  await copy([...others, ...excluding(commits)]);
}
