import { join } from 'node:path';
import type { RunContext, WorkspaceTools } from '../context/run-context.ts';
import { gitFoldersOf } from '../git/folders.ts';
import type { GitTools, Repository } from '../git/git.ts';
import { lfsFilter } from '../git/lfs.ts';
import { mergeTrees } from '../git/merge.ts';
import { isAncestor, hasCommit } from '../git/repository.ts';
import { addShallowCommits, readShallowCommits } from '../git/shallow.ts';
import { transferObjects } from '../git/transfer.ts';
import type { Checkout, SnapshotRecord } from '../records/record.ts';
import type { Report } from '../runtime/report.ts';
import { requireInStore } from './read-back.ts';
import type { SnapshotStore } from './store.ts';

export interface CommitToFetch {
  /** The checkout to copy it into. */
  path: string;
  commit: string;
  /** A commit that the checkout has. If the store has it too, its history is not copied again. */
  known: string;
}

/** Copies a commit from the store into a checkout. Returns false if the store lacks it. */
export async function fetchFromStore(
  { git, machine }: GitTools,
  store: SnapshotStore,
  { path, commit, known }: CommitToFetch,
): Promise<boolean> {
  const { onHost } = store;
  const gitDir = (await gitFoldersOf(machine, path))?.common;
  if (gitDir === undefined || !(await hasCommit(onHost.repository, commit))) return false;
  // A shallow checkout has the history of `known` only down to its boundary.
  const boundary = (await readShallowCommits(machine, gitDir)).map((shallow) => `--shallow ${shallow}`);
  const revisions = [...boundary, commit, ...((await hasCommit(onHost.repository, known)) ? [`^${known}`] : [])];
  const repository = git.workTree(path);
  await transferObjects(onHost, { machine, gitDir, repository }, revisions);

  // If the store is shallow, and the checkout lacks the older history too, the checkout must become shallow as well.
  for (const shallow of await readShallowCommits(onHost.machine, onHost.gitDir)) {
    const lacksParents =
      (await hasCommit(repository, shallow)) &&
      (await repository.runIgnoringFailure(['rev-list', '--max-count=2', shallow])) === undefined;
    if (lacksParents) await addShallowCommits(machine, gitDir, [shallow]);
  }
  return true;
}

/** Puts the last snapshot's files into a recreated workspace. They are staged, so that ignored ones stay tracked. */
export async function restoreSnapshot(
  run: WorkspaceTools & Pick<RunContext, 'state' | 'report'>,
  store: SnapshotStore,
) {
  const { snapshot, checkout } = run.state.record;
  if (!snapshot || !checkout) return;
  await requireInStore(store, run.state.record, snapshot);
  await fetchFromStore(run, store, { path: run.workspace, commit: snapshot.commit, known: checkout.head });
  await store.stageLfsObjects(snapshot.commit);
  const config = {
    ...(await lfsFilter(run.machine)),
    'lfs.storage': join(store.staging.gitDir, 'lfs'),
    'core.sparseCheckout': 'false',
    'lfs.skipdownloaderrors': 'true',
  };
  const repository = run.git.workTree(run.workspace);
  const tree = await treeToRestore(repository, run.report, snapshot, checkout);
  await repository.run(['read-tree', '--reset', '-u', tree], { config });
  await restoreMerge(run, store, snapshot.work?.upstream ?? snapshot.work?.heads ?? [], checkout.head);
}

/**
 * The restored files include those of the upstream commits that the agent had merged or rebased on. Unless HEAD
 * contains those commits, they are set up as an unfinished merge, so that their changes are not taken for the agent's.
 */
export async function restoreMerge(
  run: WorkspaceTools,
  store: SnapshotStore,
  commits: string[],
  head: string,
): Promise<void> {
  const { machine, workspace } = run;
  const repository = run.git.workTree(workspace);
  const missing = [];
  for (const commit of commits) if (!(await isAncestor(repository, commit, 'HEAD'))) missing.push(commit);
  const folders = missing.length > 0 ? await gitFoldersOf(machine, workspace) : undefined;
  if (!folders) return;
  const target = { machine, repository, gitDir: folders.common };
  await transferObjects(store.history, target, [...missing, `^${head}`], { allowMissing: true });
  await machine.write(join(folders.gitDir, 'MERGE_HEAD'), missing.map((commit) => `${commit}\n`).join(''));
}

/**
 * Someone may have committed to a worktree's branch since the snapshot. The restored files must not undo those commits.
 */
async function treeToRestore(repository: Repository, report: Report, snapshot: SnapshotRecord, checkout: Checkout) {
  const { commit, tip: oldTip } = snapshot;
  const { tip } = checkout;
  if (tip === undefined || oldTip === undefined || tip === oldTip || !(await hasCommit(repository, oldTip)))
    return commit;
  const merged = await mergeTrees(repository, oldTip, tip, commit);
  if (!merged.conflicts) return merged.tree;
  report.warn(
    'The snapshot conflicts with later commits on the branch. ' +
      "The files are the snapshot's, and those commits stay in its history.",
  );
  return commit;
}
