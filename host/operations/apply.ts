import type { Applied, ApplyOptions } from '../../contract/operations.ts';
import { firstFew } from '../../contract/text.ts';
import type { KeyedMutex } from '../../system/keyed-mutex.ts';
import type { RunContext } from '../context/run-context.ts';
import type { GitTools } from '../git/git.ts';
import type { GitDirOnMachine } from '../git/transfer.ts';
import { changedFiles } from '../git/working-tree.ts';
import type { SnapshotRecord } from '../records/record.ts';
import { capFiles } from '../snapshots/snapshot.ts';
import type { UserRepository } from '../worktrees/repository.ts';
import { findTargetRepository, planApply } from './apply-plan.ts';
import { findCheckoutToUpdate, writeChange } from './apply-write.ts';
import type { Operation } from './launch-lock.ts';
import { performOperation, type OperationDependencies, type OperationFolder } from './operation.ts';
import { requireSnapshot } from './require-snapshot.ts';
import { runVerifyCommand } from './verify.ts';

export interface ApplyDependencies extends OperationDependencies {
  withApplyLock: KeyedMutex;
}

/** Applies a launch's snapshot to a checkout, as one commit or to its working files. On any failure it changes nothing. */
export function applyLaunch(dependencies: ApplyDependencies, operation: Operation, options: ApplyOptions) {
  return performOperation(dependencies, operation, 'APPLY_FAILED', async (run, folder) => {
    const snapshot = requireSnapshot(run.state.record);
    const repo = await findTargetRepository(run, options);
    const store = dependencies.snapshots.open(run).onHost;
    const work = () => apply(run, folder, { repo, snapshot, store }, options);
    return dependencies.withApplyLock(repo.common, work, run.signal);
  });
}

async function apply(
  run: GitTools & Pick<RunContext, 'state' | 'workspace' | 'reopen'>,
  folder: OperationFolder,
  { repo, snapshot, store }: { repo: UserRepository; snapshot: SnapshotRecord; store: GitDirOnMachine },
  options: ApplyOptions,
): Promise<Applied> {
  const { state } = run;
  const { id } = state;
  const { gitDir } = folder;
  const { branch, from, to } = await folder.runOnce('plan', async () => {
    await run.machine.remove(gitDir);
    return planApply(state, repo, snapshot, options, gitDir);
  });
  const files = to === undefined ? [] : await changedFiles(run.git.bare(gitDir), from, to);
  if (to !== undefined) {
    const change = { launchId: id, branch, from, to, gitDir };
    const { verify: command } = options;
    if (command !== undefined)
      await runVerifyCommand(run, folder, { command, commit: to, historyOf: repo.common, verb: 'applied' });
    // This runs only once. After a crash, the files that were already written would look like uncommitted work.
    const { checkout } = await folder.runOnce('checkout', async () => ({
      checkout: await findCheckoutToUpdate(repo, change, files, run.workspace),
    }));
    await writeChange(repo, store, change, checkout);
  }
  const commit = branch === undefined ? undefined : (to ?? from);
  await state.update((latest) => (latest.applied ??= []).push({ tree: snapshot.tree, into: repo.path, commit }));
  const warnings = snapshot.omitted
    ? [`The work in ${firstFew(snapshot.omitted)} is not in the snapshot, and was not applied.`]
    : [];
  return { id, into: repo.path, branch, commit: branch === undefined ? undefined : to, ...capFiles(files), warnings };
}
