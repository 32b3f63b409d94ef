import type { Applied, ApplyOptions } from '../../../contract/operations.ts';
import type { RunContext } from '../../context/run-context.ts';
import { keepDeliveredTree } from '../../delivery/delivered-tree.ts';
import { reopenScratch } from '../../delivery/scratch.ts';
import { findStalenessWarnings, rethrowWithStaleness } from '../../delivery/staleness.ts';
import { upstreamOf } from '../../delivery/upstream.ts';
import { diffTrees, listFiles } from '../../git/diff.ts';
import { requireSnapshot } from '../../snapshots/read-back.ts';
import { capFiles } from '../../snapshots/snapshot.ts';
import type { UserRepository } from '../../worktrees/repository.ts';
import type { Operation } from '../shared/launch-lock.ts';
import { performOperation, type OperationDependencies, type OperationFolder } from '../shared/operation.ts';
import { runVerifyCommand } from '../shared/verify.ts';
import { findCheckoutOf } from './checkout.ts';
import { applyFailed } from './failures.ts';
import { runPostCommitHook } from './hooks.ts';
import { openJournal } from './journal.ts';
import type { ApplyLocks } from './locks.ts';
import { planApply, type ApplyInput, type ApplyPlan } from './plan.ts';
import { findTargetBranch, findTargetRepository } from './target.ts';
import { writeChange } from './write.ts';

export interface ApplyDependencies extends OperationDependencies {
  applyLocks: ApplyLocks;
}

/** Each attempt but the last was overtaken by an apply that succeeded. So this many can run at once. */
const MAX_ATTEMPTS = 50;

/** Applies a launch's snapshot to a checkout, as a commit or to its working files. A failure changes nothing. */
export function applyLaunch(dependencies: ApplyDependencies, operation: Operation, options: ApplyOptions) {
  return performOperation(dependencies, operation, 'APPLY_FAILED', async (run, folder) => {
    const store = dependencies.snapshots.open(run);
    const snapshot = await requireSnapshot(store, run.state.record);
    const repo = await findTargetRepository(run, options);
    // Both may wait for the network, so they come before the lock.
    const upstream = await upstreamOf(dependencies.broker, run, store, snapshot.work, { allow: options.allow });
    const staleness = await folder.runOnce('staleness', () => findStalenessWarnings(dependencies.snapshots, run));
    const source = { state: run.state, snapshot, upstream, secrets: dependencies.secrets() };

    for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
      const input = { source, store, repo, folder: folder.forAttempt(attempt), options };
      const plan = await input.folder
        .runOnce('written', () => planAndWrite(dependencies, run, input))
        .catch((error: unknown) => rethrowWithStaleness(error, () => Promise.resolve(staleness)));
      if (plan === null) continue;
      const applied = await finishApply(run, input, plan);
      return { ...applied, warnings: [...applied.warnings, ...staleness] };
    }
    throw applyFailed(`Other applies kept changing ${repo.path} while the work was being checked.`, 'Apply it again.');
  });
}

/**
 * Returns the plan that was written. The user's hooks and `verify` command can take long, so they run without the lock.
 * If another apply changes the target meanwhile, what they checked is out of date, and this returns null.
 */
async function planAndWrite(dependencies: ApplyDependencies, run: RunContext, input: ApplyInput) {
  const { home, applyLocks } = dependencies;
  const { store, repo, folder, options } = input;
  const withLock = <T>(work: () => Promise<T>) =>
    applyLocks.withLock(repo, () => openJournal(home, repo).recover().then(work), run);
  // Stays true if an earlier worker made the plan. The applies that it did since are not counted.
  let isSavedPlan = true;
  const makePlan = () =>
    folder.runOnce('plan', () => {
      isSavedPlan = false;
      return planApply(run, input);
    });
  const write = async (plan: ApplyPlan) => {
    const { branch, from, to } = plan;
    const scratch = reopenScratch(run, store, folder.gitDir);
    await keepDeliveredTree(store, scratch, input.source, plan.delivery);
    await folder.beginWriting();
    if (to === undefined) return plan;
    applyLocks.countWrite(repo);
    await writeChange(home, repo, {
      launchId: run.state.id,
      scratch,
      branch,
      from,
      to,
    });
    return plan;
  };
  const { verify: command, hooks } = options;
  if (command === undefined && !hooks) return withLock(() => makePlan().then(write));

  const [writesBefore, earlyPlan] = await withLock(
    async () => [applyLocks.writeCount(repo), hooks ? undefined : await makePlan()] as const,
  );
  const plan = earlyPlan ?? (await makePlan());
  if (command !== undefined && plan.to !== undefined)
    await runVerifyCommand(dependencies, run, folder, { command, commit: plan.to, verb: 'applied' });
  return withLock(async () => {
    const mayBeOvertaken =
      ((isSavedPlan && plan.branch !== undefined) || applyLocks.writeCount(repo) !== writesBefore) &&
      plan.to !== undefined;
    return mayBeOvertaken && (await hasTargetChanged(repo, plan, folder)) ? null : write(plan);
  });
}

/** Working files count as changed after any apply to their repository. */
async function hasTargetChanged(repo: UserRepository, { branch, from }: ApplyPlan, folder: OperationFolder) {
  // After a crash, it is this apply that has changed the target.
  if (folder.hasBegunWriting()) return false;
  return branch === undefined || (await findTargetBranch(repo, branch, from)).tip !== from;
}

async function finishApply(run: RunContext, input: ApplyInput, plan: ApplyPlan): Promise<Applied> {
  const { state, signal, onWait } = run;
  const { id } = state;
  const { source, store, repo, folder, options } = input;
  const { branch, from, to, delivery, warnings = [] } = plan;
  const scratch = reopenScratch(run, store, folder.gitDir);
  // The hook would take HEAD for the new commit, so it runs only where the branch is checked out.
  const checkout = options.hooks && to !== undefined ? await findCheckoutOf(repo, branch) : undefined;
  if (checkout !== undefined) {
    const hook = { checkout, signal, onWait, timeout: state.request.timeouts.setup };
    warnings.push(...(await folder.runOnce('post-commit', () => runPostCommitHook(run.git, hook))));
  }

  const commit = branch === undefined ? undefined : (to ?? from);
  const { tree } = source.snapshot;
  await state.update((latest) => (latest.applied ??= []).push({ tree, into: repo.path, commit, delivery }));
  // A plan that a worker of format 1 saved before an upgrade has no list of changes.
  const files =
    plan.changes ?? capFiles(to === undefined ? [] : listFiles(await diffTrees(scratch.repository, from, to)));
  return { id, into: repo.path, branch, commit: branch === undefined ? undefined : to, ...files, warnings };
}
