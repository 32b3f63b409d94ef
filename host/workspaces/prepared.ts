import { join } from 'node:path';
import { settleAll } from '../../system/promises.ts';
import { findBase, recordBase } from '../checkout/base.ts';
import { requireNoBranchConflict, SKIP_LFS, switchToBranch } from '../checkout/branch.ts';
import { warnOfUncommittedWork } from '../checkout/source-checkout.ts';
import { deepen, fetchMissingFiles } from '../checkout/deepen.ts';
import type { RunContext } from '../context/run-context.ts';
import { isCorruption } from '../git/failure.ts';
import type { Repository } from '../git/git.ts';
import { removeStaleLocks } from '../git/locks.ts';
import { branchMapping } from '../git/refspecs.ts';
import { readRefs } from '../git/repository.ts';
import { runPrepare } from '../scripts/prepare.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import { completeOwnFolder, ownFolderMethods, resolveInClone, type OwnFolderDependencies } from './own-folder.ts';
import type { StepAttempt, WorkspaceProvider } from './provider.ts';

/** A repository that the request's prepare script makes. It may be shallow or partial, and may have local branches. */
export function createPreparedProvider({ links, snapshots }: OwnFolderDependencies): WorkspaceProvider {
  return {
    ...ownFolderMethods(links),

    // After a crash the folder is not emptied: the script has kept running under agentctl, and is joined.
    async clone(run) {
      await recordBase(run.state, run.state.runRecord.base ?? (await findBase(run)));
      await run.origin.updateForScripts();
      await runPrepare(run);
      await warnOfUncommittedWork(run);
    },

    async checkOut(run, attempt) {
      try {
        await checkOutPrepared(run, snapshots.open(run), attempt);
      } catch (error) {
        // On a remote machine, the script may have cloned a copy of the mirror.
        if (isCorruption(error)) await run.origin.invalidateMirror();
        throw error;
      }
    },
  };
}

async function checkOutPrepared(run: RunContext, store: SnapshotStore, { startedAt, isRedone }: StepAttempt) {
  const { state, workspace } = run;
  const repository = run.git.workTree(workspace);
  if (isRedone) await removeStaleLocks(run.machine, join(workspace, '.git'));
  const chosen = isRedone ? undefined : await findChosenCommit(repository, state.runRecord.base ?? '');
  const checkout = await resolveInClone(run, store, { startedAt, isFetchRecent: false });
  if (chosen !== undefined && chosen !== checkout.head && chosen !== checkout.base.commit) {
    run.report.warn(
      `The prepare script checked out ${chosen.slice(0, 12)}, and Slipway replaced that with ${checkout.head.slice(0, 12)}. To start from the script's commit, use --commit, --tag or --branch.`,
    );
  }
  await deepen(run, workspace, checkout);
  await fetchMissingFiles(run, workspace, checkout.head);

  const currentTip = await requireNoBranchConflict(run);
  // After a crash the switch is forced, which discards the script's edits to tracked files. So those are saved first.
  if (state.runRecord.preparedEdits === undefined) {
    const edits = (await repository.tryRun(['stash', 'create'])) ?? '';
    await state.update((_, runRecord) => (runRecord.preparedEdits = edits));
  }
  await switchToBranch(run, { currentTip, force: isRedone });
  const { preparedEdits } = state.runRecord;
  if (isRedone && preparedEdits) await repository.run(['stash', 'apply', '--quiet', preparedEdits], SKIP_LFS);

  // The cache is only for launches whose own fetch origin has accepted, and here the script did the cloning.
  await completeOwnFolder(run, store, { cache: undefined, baseline: { mayHaveFilters: true, usesUserIgnores: false } });
}

/** The commit that a prepare script has checked out, unless it is what a plain clone gives: the base, or origin's HEAD. */
async function findChosenCommit(repository: Repository, base: string): Promise<string | undefined> {
  const [head, usual] = await settleAll([
    repository.runIgnoringFailure(['rev-parse', '--verify', '--quiet', 'HEAD']),
    readRefs(
      repository,
      [base, 'HEAD'].map((name) => branchMapping(name).local),
    ),
  ]);
  return [...usual.values()].includes(head ?? '') ? undefined : head;
}
