import { join } from 'node:path';
import { checkOutLfs, fetchLfs } from '../checkout/lfs.ts';
import { updateSubmodules } from '../checkout/submodules.ts';
import { updateWorkspace, type RunContext } from '../context/run-context.ts';
import type { GrantBroker } from '../delivery/host-access.ts';
import { diffTrees, touchesSubmodule } from '../git/diff.ts';
import { withoutFilters } from '../git/filters.ts';
import { gitFoldersOf } from '../git/folders.ts';
import type { CallOptions, Repository } from '../git/git.ts';
import { removeStaleLocks } from '../git/locks.ts';
import { transferObjects } from '../git/transfer.ts';
import type { Checkout } from '../records/record.ts';
import { checkoutOf } from '../records/run-state.ts';
import { discardBaselineIndexes } from '../snapshots/baseline.ts';
import { fetchFromStore, restoreMerge } from '../snapshots/restore.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import { checkOutSkipped, findWorkOutsideFolders } from './sparse.ts';
import { supplySubmodule } from './submodules.ts';

const REFLOG = ['-m', 'slipway: sync'];

/**
 * Makes the workspace equal to the snapshot that a sync has recorded, if it is not yet. Only the files that the merge
 * changed are written, so ignored files stay. It can be repeated after a crash.
 */
export async function finishPendingSync(broker: GrantBroker, context: RunContext, store: SnapshotStore): Promise<void> {
  const { state, machine, workspace } = context;
  const { snapshot, workspace: { pendingSync } = {} } = state.record;
  const folders = await gitFoldersOf(machine, workspace);
  if (!pendingSync || !snapshot || !folders) return;
  const { before, commit, refs } = pendingSync;
  const checkout = checkoutOf(state);
  // The agent may have configured filters, which must not run as Slipway.
  const run = { ...context, git: await withoutFilters(context.git, workspace) };
  const repository = run.git.workTree(workspace);
  await removeStaleLocks(machine, folders.gitDir);

  await fetchFromStore(run, store, { path: workspace, commit: checkout.head, known: before.head });
  await fetchFromStore(run, store, { path: workspace, commit: checkout.base.commit, known: before.base });
  const trees = [before.tree, snapshot.tree, `^${before.head}^{tree}`];
  await transferObjects(store.onHost, { machine, repository, gitDir: folders.common }, trees);
  for (const [ref, target] of Object.entries(refs))
    await repository.run(['update-ref', '--no-deref', ...REFLOG, ref, target]);

  const outside = await findWorkOutsideFolders(store, state.request.sparse, before, snapshot.tree);
  const writeFiles = async (options?: CallOptions) => {
    await repository.run(['read-tree', '--reset', before.tree]);
    await repository.run(['read-tree', '--reset', '-u', before.tree, snapshot.tree], options);
    await checkOutSkipped(repository, outside, options);
  };
  if (checkout.head !== before.head) await moveHead(repository, checkout);
  if (checkout.head !== before.head || snapshot.tree !== before.tree) {
    await writeFiles();
    const { submodules, lfs } = state.request;
    const lfsOptions = lfs && (await fetchLfs(run, workspace, commit, { ownsConfig: false, cache: undefined }));
    if (lfsOptions) await writeFiles(lfsOptions);
    const changes = await diffTrees(store.onHost.repository, before.tree, snapshot.tree);
    const update = () => updateSubmodules(run, (submodule) => supplySubmodule(broker, run, store, submodule));
    for (const folder of submodules && changes.some(touchesSubmodule) ? await update() : [])
      if (lfs) await checkOutLfs(run, folder, { ownsConfig: true, cache: undefined });
  }
  await machine.remove(join(folders.gitDir, 'MERGE_HEAD'));
  await restoreMerge(run, store, snapshot.work?.heads.slice(1) ?? [], checkout.head);
  if (checkout.head !== before.head) await discardBaselineIndexes(run);
  await updateWorkspace(run, { pendingSync: undefined });
}

async function moveHead(repository: Repository, { branch, head }: Checkout): Promise<void> {
  const ref = branch === undefined ? 'HEAD' : `refs/heads/${branch}`;
  await repository.run(['update-ref', '--no-deref', ...REFLOG, ref, head]);
  if (branch !== undefined) await repository.run(['symbolic-ref', 'HEAD', ref]);
}
