import { join } from 'node:path';
import { settleAll } from '../../system/promises.ts';
import { recordBase } from '../checkout/base.ts';
import { requireNoBranchConflict, switchToBranch } from '../checkout/branch.ts';
import { cloneFromMirror, type AdoptRepository } from '../checkout/clone.ts';
import { copyCheckoutIdentity, warnOfUncommittedWork } from '../checkout/source-checkout.ts';
import { limitCheckout } from '../checkout/sparse.ts';
import type { RunContext } from '../context/run-context.ts';
import { CORRUPTION, GitFailure, isCorruption } from '../git/failure.ts';
import { removeStaleLocks } from '../git/locks.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import {
  completeOwnFolder,
  emptyFolder,
  ownFolderMethods,
  resolveInClone,
  type OwnFolderDependencies,
} from './own-folder.ts';
import type { StepAttempt, WorkspaceProvider } from './provider.ts';

/** For this long after the clone step started, the refs that it fetched count as current, and are not fetched again. */
const FETCH_VALID_MS = 5000;

/** The built-in clone, which is copied from origin's mirror. */
export function createCloneProvider({ links, snapshots }: OwnFolderDependencies): WorkspaceProvider {
  return {
    ...ownFolderMethods(links),
    canCheckOutEarly: true,
    clone: (run, attempt) => cloneWorkspace(run, attempt),
    checkOut(run, attempt) {
      const store = snapshots.open(run);
      return recloneIfCorrupt(run, store, attempt, () => checkOutClone(run, store, attempt));
    },
  };
}

export async function cloneWorkspace(run: RunContext, { isRedone }: StepAttempt, adopt?: AdoptRepository) {
  if (isRedone) await emptyFolder(run);
  const { base, fetchedAt } = await cloneFromMirror(run, adopt);
  await recordBase(run.state, base, fetchedAt);
  await settleAll([warnOfUncommittedWork(run), copyCheckoutIdentity(run)]);
}

/** Replaces whatever the workspace holds with a new clone. */
export async function reclone(run: RunContext): Promise<void> {
  await emptyFolder(run);
  await run.sharedHistory.clear();
  await cloneFromMirror(run);
  await copyCheckoutIdentity(run);
}

/** Replaces whatever the workspace holds with a new clone, and checks the commit out there. */
export async function recloneAndCheckOut(run: RunContext, store: SnapshotStore, { startedAt }: StepAttempt) {
  await reclone(run);
  await checkOutClone(run, store, { startedAt, isRedone: false });
}

/** Corruption inside a cached pack shows only when files are checked out. It is a cache miss, not a failed step. */
export async function recloneIfCorrupt(
  run: RunContext,
  store: SnapshotStore,
  attempt: StepAttempt,
  checkOut: () => Promise<void>,
): Promise<void> {
  try {
    await checkOut();
  } catch (error) {
    if (isCorruption(error)) await run.origin.invalidateMirror();
    if (!(error instanceof GitFailure && CORRUPTION.test(error.output ?? ''))) throw error;
    await recloneAndCheckOut(run, store, attempt);
  }
}

async function checkOutClone(run: RunContext, store: SnapshotStore, attempt: StepAttempt): Promise<void> {
  const { isRedone } = attempt;
  if (isRedone) await removeStaleLocks(run.machine, join(run.workspace, '.git'));
  await resolveAfterClone(run, store, attempt);
  // The clone has no local branch, unless an interrupted attempt created one.
  const currentTip = isRedone ? await requireNoBranchConflict(run) : undefined;
  await limitCheckout(run);
  await switchToBranch(run, { currentTip, force: isRedone });
  await completeClone(run, store);
}

export function resolveAfterClone(run: RunContext, store: SnapshotStore, { startedAt, isRedone }: StepAttempt) {
  const clonedAt = Object.values(run.state.runRecord.steps).find(({ name }) => name === 'clone')?.startedAt ?? 0;
  return resolveInClone(run, store, { startedAt, isFetchRecent: !isRedone && Date.now() - clonedAt < FETCH_VALID_MS });
}

export function completeClone(run: RunContext, store: SnapshotStore, { hasSubmodules = false } = {}): Promise<void> {
  const baseline = { mayHaveFilters: false, usesUserIgnores: false };
  return completeOwnFolder(run, store, { cache: run.cache, baseline, hasSubmodules });
}
