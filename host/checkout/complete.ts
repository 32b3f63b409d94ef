import type { DependencyCache } from '../context/dependency-cache.ts';
import type { RunContext } from '../context/run-context.ts';
import { hadCheckoutBefore } from '../records/run-state.ts';
import { saveBaseline, type BaselineOptions } from '../snapshots/baseline.ts';
import { restoreSnapshot } from '../snapshots/restore.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import { checkOutLfs, type LfsContext } from './lfs.ts';
import type { SubmoduleContext } from './submodule-access.ts';
import { checkOutSubmodules, type WithLock } from './submodules.ts';

export interface CompletionOptions {
  /** Whether Slipway may write the repository's configuration. A worktree shares the user's. */
  ownsConfig: boolean;
  /** The cache for submodules and LFS objects, if the workspace may use it. */
  cache: DependencyCache | undefined;
  baseline: BaselineOptions;
  /** Default: no lock. */
  withLock?: WithLock;
  /** Whether the submodules are checked out already, as in a spare. Default: false. */
  hasSubmodules?: boolean;
}

/**
 * Finishes a checkout in any kind of workspace: checks out submodules and LFS files, saves the baseline, and restores
 * the last snapshot if there is one.
 */
export async function completeCheckout(
  run: SubmoduleContext & LfsContext & Pick<RunContext, 'report'>,
  store: SnapshotStore,
  options: CompletionOptions,
): Promise<void> {
  const { record } = run.state;
  await checkOutDependencies(run, options);
  await saveBaseline(run, options.baseline);
  await restoreSnapshot(run, store);

  if (hadCheckoutBefore(run.state)) {
    const restored = record.snapshot ? `, and its snapshot ${record.snapshot.commit.slice(0, 12)} was restored` : '';
    const commit = record.checkout?.tip ?? record.checkout?.head ?? '';
    run.report.warn(`The workspace was recreated at ${commit.slice(0, 12)}${restored}.`);
  }
}

/** Checks out the submodules and the LFS files that the request wants. */
export async function checkOutDependencies(
  run: SubmoduleContext & LfsContext,
  options: Omit<CompletionOptions, 'baseline'>,
) {
  const { ownsConfig, cache, hasSubmodules, withLock } = options;
  const { request } = run.state;
  const submodules = request.submodules && !hasSubmodules ? await checkOutSubmodules(run, cache, withLock) : [];
  if (!request.lfs) return;
  await checkOutLfs(run, run.workspace, { ownsConfig, cache });
  for (const folder of submodules) await checkOutLfs(run, folder, { ownsConfig: true, cache });
}
