import { join } from 'node:path';
import { gitFoldersOf } from '../git/folders.ts';
import { hasCommit, type Repository } from '../git/git.ts';
import { lfsFilter, newLfsObjects } from '../git/lfs.ts';
import { mergeTrees } from '../git/merge.ts';
import { sendObjects } from '../git/objects.ts';
import { addCuts, readCuts } from '../git/shallow.ts';
import type { SnapshotRecord } from '../records/record.ts';
import { carryLfsFiles, carryObjects } from '../git/transfer.ts';
import type { Run } from '../context/run-context.ts';
import { ensureStore, inStore, storeOf, storePath } from './store.ts';

/** Copies a commit from the store into the checkout at `path`, if the store has it. `known` is a commit that both may have. */
export async function fetchFromStore(run: Run, path: string, commit: string, known: string): Promise<boolean> {
  const { onHost, git, machine } = run;
  const store = inStore(onHost);
  const target = (await gitFoldersOf(run.machine, path))?.common;
  if (target === undefined || !(await hasCommit(store, commit))) return false;
  const shared = await hasCommit(store, known);
  const revisions = [commit, ...(shared ? [`^${known}`] : [])];
  const repository = git.checkout(path);
  if (run === onHost) await sendObjects(store, target, revisions);
  else await carryObjects(storeOf(onHost), { git, machine, gitDir: target, repository }, revisions);

  // Where the store's history ends and the checkout has no more of it either, git must be told so.
  for (const cut of await readCuts(onHost.machine, storePath(onHost))) {
    const isBroken =
      (await hasCommit(repository, cut)) && (await repository.ask(['rev-list', '--max-count=2', cut])) === undefined;
    if (isBroken) await addCuts(run.machine, target, [cut]);
  }
  return true;
}

/** Puts the last snapshot's files into a workspace that was made again. They are staged, so ignored ones stay tracked. */
export async function restoreSnapshot(run: Run, repository: Repository): Promise<void> {
  const { snapshot, checkout } = run.record;
  if (!snapshot || !checkout) return;
  if (!(await fetchFromStore(run, run.workspace, snapshot.commit, checkout.head))) {
    throw new Error(`The snapshot ${snapshot.commit} is missing from ${snapshot.repo}.`);
  }
  if (run !== run.onHost) {
    await ensureStore(run);
    const oids = await newLfsObjects(inStore(run.onHost), checkout.head, snapshot.commit);
    await carryLfsFiles(storeOf(run.onHost), storeOf(run), oids);
  }
  const config = {
    ...(await lfsFilter(run.machine)),
    'lfs.storage': join(storePath(run), 'lfs'),
    'core.sparseCheckout': 'false',
  };
  await repository.run(['read-tree', '--reset', '-u', await treeToRestore(run, repository, snapshot)], {
    config: { ...config, 'lfs.skipdownloaderrors': 'true' },
  });
}

/** Someone may have committed to a worktree's branch since the snapshot, which must not be taken back. */
async function treeToRestore(run: Run, repository: Repository, { commit, tip: then }: SnapshotRecord): Promise<string> {
  const now = run.record.checkout?.tip;
  if (now === undefined || then === undefined || now === then || !(await hasCommit(repository, then))) return commit;
  const merged = await mergeTrees(repository, then, now, commit);
  if (!merged.conflicts) return merged.tree;
  run.warn(
    "The snapshot conflicts with later commits on the branch. The files are the snapshot's, and those commits stay in its history.",
  );
  return commit;
}
