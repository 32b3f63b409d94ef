import { commandLine } from '../../../contract/command-line.ts';
import { LaunchFailure, toFailure } from '../../../contract/failure.ts';
import type { ApplyOptions } from '../../../contract/operations.ts';
import { firstFew, quoted, shellWord } from '../../../contract/text.ts';
import { launchName } from '../../../system/launch-name.ts';
import { settleAll } from '../../../system/promises.ts';
import type { RunContext } from '../../context/run-context.ts';
import { createCommitter } from '../../delivery/committer.ts';
import type { Target } from '../../delivery/plan.ts';
import {
  prepareDelivery,
  type DeliveryOptions,
  type DeliverySource,
  type Destination,
  type PreparedDelivery,
} from '../../delivery/prepare-delivery.ts';
import { createScratch, type Scratch } from '../../delivery/scratch.ts';
import { findChangedSettings, guardedCheckoutOf, type SettingUse } from '../../delivery/setting-digests.ts';
import { isBlob } from '../../git/diff.ts';
import type { GitTools } from '../../git/git.ts';
import { isolateInto } from '../../git/isolated-checkout.ts';
import { anyUnderLfs } from '../../git/lfs.ts';
import { temporaryCommit } from '../../git/merge.ts';
import { displayPath } from '../../git/paths.ts';
import { checkoutOf } from '../../records/run-state.ts';
import type { SnapshotStore } from '../../snapshots/store.ts';
import { openRepository, type UserRepository } from '../../worktrees/repository.ts';
import type { OperationFolder } from '../shared/operation.ts';
import { findCheckoutOf } from './checkout.ts';
import { applyFailed } from './failures.ts';
import { findFilteredChanges } from './files.ts';
import { runCommitHooks } from './hooks.ts';
import { earlierApplies, findLastApplied, findTargetBranch } from './target.ts';

/** What an apply will do. Until it is written, its objects are only in the operation's scratch repository. */
export interface ApplyPlan extends Partial<PreparedDelivery> {
  /** Absent if the work goes into the working files. */
  branch?: string;
  /** The branch's tip, or the working files. */
  from: string;
}

type PlanContext = GitTools & Pick<RunContext, 'state' | 'signal' | 'onWait' | 'workspace'>;

export interface ApplyInput {
  source: DeliverySource;
  store: SnapshotStore;
  repo: UserRepository;
  folder: OperationFolder;
  options: ApplyOptions;
}

/** Merges the snapshot with the branch or the working files, and checks it. The user's repository does not change. */
export async function planApply(run: PlanContext, input: ApplyInput): Promise<ApplyPlan> {
  const { store, repo, folder, options } = input;
  const { head } = checkoutOf(run.state);
  const scratch = await createScratch(run, store, { gitDir: folder.gitDir, head, others: [repo.common] });
  return options.uncommitted ? planForFiles(run, scratch, input) : planForBranch(run, scratch, input);
}

async function planForBranch(run: PlanContext, scratch: Scratch, input: ApplyInput): Promise<ApplyPlan> {
  const { state, signal, onWait } = run;
  const { source, repo, folder, options } = input;
  const { branch, tip } = await findTargetBranch(repo, options.onto, checkoutOf(state).head);
  const warnings: string[] = [];
  const warn = (warning: string) => void warnings.push(warning);
  const signing = { mustSign: options.sign ?? false, errorCode: 'APPLY_FAILED', state } as const;
  const committer = await createCommitter(scratch, { checkout: repo.path, ...signing, signal, warn });
  const { identity } = committer;
  if (!identity) {
    const hint = `Set user.name and user.email with \`git config\`, in ${repo.path} or for the worker's user.`;
    throw applyFailed('Git does not know whose commit this is.', hint);
  }
  const target: Target = { tip, takesParents: true };
  const delivered = await findLastApplied(scratch.repository, state, repo, target);
  const dirtyHint =
    'The launch started from uncommitted work: ' +
    `\`${commandLine('apply', state.id, '--uncommitted')}\` merges into that.`;
  const hooks = { checkout: repo.path, branch, identity, signal, onWait, timeout: state.request.timeouts.setup };
  const destination: Destination = {
    ...commonDestination(run, input, branch, committer.isSigning),
    target: { ...target, delivered },
    deliveredHeads: delivered?.heads ?? [],
    committer,
    runHooks: options.hooks
      ? (plan, message) => runCommitHooks(scratch, folder.temporaryCheckout, hooks, plan, message)
      : undefined,
    conflict: (paths, hint) =>
      applyConflict(
        `the branch ${quoted(branch)}`,
        paths,
        hint ?? (state.request.dirty ? dirtyHint : manualMergeHint(source)),
      ),
  };
  const prepared = await prepareDelivery(scratch, source, destination, deliveryOptions(state.id, options));
  return { ...prepared, branch, from: tip, warnings: [...prepared.warnings, ...warnings] };
}

async function planForFiles(run: PlanContext, scratch: Scratch, input: ApplyInput): Promise<ApplyPlan> {
  const { state } = run;
  const { source, repo, options } = input;
  const checkout = await isolateInto(repo, repo.path, scratch.gitDir);
  const from = await temporaryCommit(scratch.repository, (await checkout.writeTree()).tree, [checkout.head]);
  const target: Target = { tip: from, takesParents: false };
  const prepare = (delivered: Target['delivered']) => {
    const destination: Destination = {
      ...commonDestination(run, input),
      target: { ...target, delivered },
      deliveredHeads: [],
      // Nothing is committed, so the user can still deal with these.
      tolerates: ['secrets', 'conflicts'],
      conflict: (paths) => applyConflict(`the files of ${repo.path}`, paths, manualMergeHint(source)),
    };
    return prepareDelivery(scratch, source, destination, deliveryOptions(state.id, options));
  };
  const prepared = await prepare(await findLastApplied(scratch.repository, state, repo, target)).catch(
    (error: unknown) => {
      // An earlier apply whose work the user has edited is not recognised, and conflicts. So it is tried as well.
      const previous = earlierApplies(state.record, repo).find(({ tree }) => tree !== source.snapshot.tree);
      if (!previous || toFailure(error).code !== 'APPLY_CONFLICT') throw error;
      return prepare({ tree: previous.tree, upstream: previous.upstream });
    },
  );
  return { ...prepared, from };
}

function commonDestination(run: PlanContext, { source, repo }: ApplyInput, branch?: string, isSigning = false) {
  const inspect: Destination['inspect'] = async (changes) => {
    const written = changes.filter(isBlob).map(({ path }) => path);
    const underFilter = await findFilteredChanges(repo, changes);
    const filtered = underFilter.filter((path) => written.includes(path));
    if (filtered.length > 0 && !source.snapshot.work) {
      const names = firstFew(filtered.map(displayPath));
      const problem = `A filter of the checkout manages ${names}, and a snapshot holds files as they are on disk.`;
      throw applyFailed(problem, `Copy the work by hand, from ${run.workspace}.`);
    }
    // Writing an LFS file may download it.
    const hasLfsFiles = await anyUnderLfs(repo.repository, written);
    const uses = { lfs: true, signing: isSigning, filters: underFilter.length > 0, transport: hasLfsFiles };
    const used = (Object.keys(uses) as SettingUse[]).filter((use) => uses[use]);
    const launchedIn = await guardedCheckoutOf(run.machine, run.state);
    if (launchedIn === undefined || (await openRepository(run, launchedIn)).common !== repo.common) return { filtered };
    // Each worktree can have settings of its own, which the agent can write as well.
    const checkouts = new Set([repo.path, (await findCheckoutOf(repo, branch)) ?? repo.path]);
    const changed = await settleAll([...checkouts].map((path) => findChangedSettings(run.git, run.state, used, path)));
    return { filtered, settings: [...new Set(changed.flat())] };
  };
  return { verb: 'applied', knownUpstream: source.upstream, inspect } as const;
}

function deliveryOptions(id: string, options: ApplyOptions): DeliveryOptions {
  return { ...options, message: options.message ?? `Apply the work of ${launchName(id)}` };
}

function applyConflict(target: string, paths: string, hint: string): LaunchFailure {
  return new LaunchFailure('APPLY_CONFLICT', `The work conflicts with ${target}, in ${paths}. Nothing was changed.`, {
    hint,
  });
}

function manualMergeHint({ state, snapshot: { repo, ref } }: DeliverySource): string {
  const command = `git fetch ${shellWord(repo)} ${ref} && git cherry-pick FETCH_HEAD`;
  return `\`${commandLine('diff', state.id)}\` shows it. To resolve it by hand: ${command}`;
}
