import type { Applied, ApplyOptions } from '../../../contract/operations.ts';
import type { Home } from '../../../system/home.ts';
import type { KeyedMutex } from '../../../system/keyed-mutex.ts';
import type { RunContext } from '../../context/run-context.ts';
import { reopenScratch } from '../../delivery/scratch.ts';
import { findStalenessWarnings, rethrowWithStaleness } from '../../delivery/staleness.ts';
import { diffTrees, listFiles } from '../../git/diff.ts';
import { capFiles } from '../../snapshots/snapshot.ts';
import type { Operation } from '../shared/launch-lock.ts';
import { performOperation, type OperationDependencies } from '../shared/operation.ts';
import { requireSnapshot } from '../shared/require-snapshot.ts';
import { upstreamOf } from '../shared/snapshot-upstream.ts';
import { runVerifyCommand } from '../shared/verify.ts';
import { findCheckoutOf } from './checkout.ts';
import { runPostCommitHook } from './hooks.ts';
import { openJournal } from './journal.ts';
import { planApply, type ApplyInput } from './plan.ts';
import { findTargetRepository } from './target.ts';
import { writeChange } from './write.ts';

export interface ApplyDependencies extends OperationDependencies {
  withApplyLock: KeyedMutex;
}

/** Applies a launch's snapshot to a checkout, as a commit or to its working files. A failure changes nothing. */
export function applyLaunch(dependencies: ApplyDependencies, operation: Operation, options: ApplyOptions) {
  return performOperation(dependencies, operation, 'APPLY_FAILED', async (run, folder) => {
    const snapshot = requireSnapshot(run.state.record);
    const repo = await findTargetRepository(run, options);
    const store = dependencies.snapshots.open(run);
    // Both may wait for the network, so they come before the lock.
    const upstream = await upstreamOf(dependencies.broker, run, store, snapshot.work, { allow: options.allow });
    const staleness = await folder.runOnce('staleness', () => findStalenessWarnings(dependencies.snapshots, run));
    const source = { state: run.state, snapshot, upstream, secrets: dependencies.secrets() };
    const work = () => apply(dependencies.home, run, { source, store, repo, folder, options });
    const applied = await dependencies
      .withApplyLock(repo.common, work, run.signal)
      .catch((error: unknown) => rethrowWithStaleness(error, () => Promise.resolve(staleness)));
    return { ...applied, warnings: [...applied.warnings, ...staleness] };
  });
}

async function apply(home: Home, run: RunContext, input: ApplyInput): Promise<Applied> {
  const { state, signal } = run;
  const { id } = state;
  const { source, store, repo, folder, options } = input;
  await openJournal(home, repo).recover();
  const plan = await folder.runOnce('plan', () => planApply(run, input));
  const { branch, from, to, delivery, warnings = [] } = plan;
  const scratch = reopenScratch(run, store, folder.gitDir);
  const changes = to === undefined ? [] : await diffTrees(scratch.repository, from, to);

  if (to !== undefined) {
    const { verify: command } = options;
    if (command !== undefined) await runVerifyCommand(run, folder, { command, commit: to, verb: 'applied' });
    await writeChange(home, repo, { launchId: id, scratch, branch, from, to });
    // The hook would take HEAD for the new commit, so it runs only where the branch is checked out.
    const checkout = options.hooks ? await findCheckoutOf(repo, branch) : undefined;
    if (checkout !== undefined) {
      const hook = { checkout, signal, timeout: state.request.timeouts.setup };
      warnings.push(...(await folder.runOnce('post-commit', () => runPostCommitHook(run.git, hook))));
    }
  }
  const commit = branch === undefined ? undefined : (to ?? from);
  const { tree } = source.snapshot;
  await state.update((latest) => (latest.applied ??= []).push({ tree, into: repo.path, commit, delivery }));
  // A plan that a worker of format 1 saved before an upgrade has no list of changes.
  const files = plan.changes ?? capFiles(listFiles(changes));
  return { id, into: repo.path, branch, commit: branch === undefined ? undefined : to, ...files, warnings };
}
