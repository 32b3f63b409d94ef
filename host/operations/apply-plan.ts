import { LaunchFailure } from '../../contract/failure.ts';
import type { ApplyOptions } from '../../contract/operations.ts';
import { localPath } from '../../contract/repo.ts';
import { firstFew, quoted, shellWord } from '../../contract/text.ts';
import type { RunContext } from '../context/run-context.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { hasCommit, isAncestor, readRefs, type GitTools, type Repository } from '../git/git.ts';
import { createIsolatedCheckout, initWithAlternates } from '../git/isolated-checkout.ts';
import { mergeTrees, type Merge } from '../git/merge.ts';
import { identityEnvironment } from '../git/settings.ts';
import { writeWorkingTree } from '../git/working-tree.ts';
import type { SnapshotRecord } from '../records/record.ts';
import { checkoutOf, type RunState } from '../records/run-state.ts';
import { currentBranch, openRepository, type UserRepository } from '../worktrees/repository.ts';

/** What an apply will do. Until it is written, its objects are only in the operation's own git directory. */
export interface ApplyPlan {
  /** Absent if the work goes into the working files. */
  branch?: string;
  /** The branch's tip, or the tree of the working files. */
  from: string;
  /** The commit that holds the result. Absent if the apply would change nothing. */
  to?: string;
}

/** The repository that gets the work: `into`, else the checkout that the launch came from, else the caller's current one. */
export async function findTargetRepository(run: GitTools & Pick<RunContext, 'state'>, { into, current }: ApplyOptions) {
  const { request, record } = run.state;
  const source = localPath(request.repo);
  if (into !== undefined) return openRepository(run, into);
  if (source !== undefined && (await gitFoldersOf(run.machine, source))) return openRepository(run, source);

  const hint = `Run it in a checkout of ${request.repo}, or name one with --into.`;
  if (current === undefined) throw applyFailed('There is no checkout to apply to.', hint);
  const repo = await openRepository(run, current);
  const { head, base } = checkoutOf(run.state);
  const roots = await run.git.bare(record.snapshot?.repo ?? '').run(['rev-list', '--max-parents=0', head]);
  for (const commit of [head, base.commit, ...roots.split('\n')])
    if (await hasCommit(repo.repository, commit)) return repo;
  // Without this check, work that only adds files would merge cleanly into any repository.
  throw applyFailed(`${repo.path} shares no history with the launch.`, hint);
}

/** Merges the snapshot with the branch or the working files, in `gitDir`. It changes nothing in the user's repository. */
export async function planApply(
  state: RunState,
  repo: UserRepository,
  snapshot: SnapshotRecord,
  options: ApplyOptions,
  gitDir: string,
): Promise<ApplyPlan> {
  const { id, request, record } = state;
  const { head } = checkoutOf(state);
  const scratch = repo.git.bare(gitDir);
  const earlierApplies = (record.applied ?? []).filter(({ into }) => into === repo.path).reverse();
  const treeOf = (object: string) => scratch.run(['rev-parse', `${object}^{tree}`]);

  async function commitIfChanged(tree: string, from: string, parent: string, identity = identityEnvironment()) {
    if (tree === (await treeOf(from))) return undefined;
    const input = `${(options.message ?? `Apply the work of ${id}`).trimEnd()}\n`;
    return scratch.run(['commit-tree', '-p', parent, tree], { input, env: identity });
  }

  /** The latest applied snapshot that `ours` contains. With `head` as the base, a later run could never undo a change. */
  async function findMergeBase(ours: string, isBranch: boolean): Promise<string> {
    for (const { commit, tree } of earlierApplies) {
      if (isBranch && commit && (await isAncestor(repo.repository, commit, ours))) return tree;
      const reapplied = await mergeTrees(scratch, head, ours, tree);
      if (!reapplied.conflicts && reapplied.tree === (await treeOf(ours))) return tree;
    }
    return head;
  }

  if (options.uncommitted) {
    const checkout = await createIsolatedCheckout(repo, repo.path, gitDir, [snapshot.repo]);
    const { tree: from } = await writeWorkingTree(checkout.repository);
    // If the user has edited an earlier apply's work, it is not recognised, and conflicts. So it is tried as a second base.
    const previous = earlierApplies.find(({ tree }) => tree !== snapshot.tree);
    const bases = [await findMergeBase(from, false), ...(previous ? [previous.tree] : [])];
    const merged = await firstCleanMerge(scratch, bases, from, snapshot.tree);
    if (merged.conflicts)
      throw applyConflict(`the files of ${repo.path}`, merged.conflicts, manualMergeHint(id, snapshot));
    return { from, to: await commitIfChanged(merged.tree, from, checkout.head) };
  }

  const { branch, tip } = await findTargetBranch(repo, options.onto, head);
  const user = await repo.git.user(repo.path);
  if (!user) {
    const hint = `Set user.name and user.email with \`git config\`, in ${repo.path} or for the worker's user.`;
    throw applyFailed('Git does not know whose commit this is.', hint);
  }
  await initWithAlternates(repo, gitDir, [repo.common, snapshot.repo], head);
  const merged = await mergeTrees(scratch, await findMergeBase(tip, true), tip, snapshot.tree);
  if (merged.conflicts) {
    const hint = request.dirty
      ? `The launch started from uncommitted work: \`slipway apply ${id} --uncommitted\` merges into that.`
      : manualMergeHint(id, snapshot);
    throw applyConflict(`the branch ${quoted(branch)}`, merged.conflicts, hint);
  }
  return { branch, from: tip, to: await commitIfChanged(merged.tree, tip, tip, identityEnvironment(user)) };
}

async function findTargetBranch(repo: UserRepository, onto: string | undefined, head: string) {
  const branch = onto ?? (await currentBranch(repo));
  if (branch === undefined)
    throw applyFailed(`${repo.path} is on no branch.`, 'Name one with --onto, or use --uncommitted.');
  const ref = `refs/heads/${branch}`;
  const tip = (await readRefs(repo.repository, [ref])).get(ref);
  if (tip !== undefined) return { branch, tip };
  throw applyFailed(
    `${repo.path} has no branch ${quoted(branch)}.`,
    `Create it first, with \`git branch\`. The launch started from ${head}.`,
  );
}

/** Tries each merge base in turn. If every merge conflicts, it returns the last. */
async function firstCleanMerge(scratch: Repository, bases: string[], ours: string, theirs: string): Promise<Merge> {
  let merged: Merge = { conflicts: [] };
  for (const base of bases) {
    merged = await mergeTrees(scratch, base, ours, theirs);
    if (!merged.conflicts) break;
  }
  return merged;
}

function applyConflict(target: string, files: string[], hint: string): LaunchFailure {
  const message = `The work conflicts with ${target}, in ${firstFew(files)}. Nothing was changed.`;
  return new LaunchFailure('APPLY_CONFLICT', message, { hint });
}

function manualMergeHint(id: string, { repo, ref }: SnapshotRecord): string {
  return `\`slipway diff ${id}\` shows it. To resolve it by hand: git fetch ${shellWord(repo)} ${ref} && git cherry-pick FETCH_HEAD`;
}

export function applyFailed(problem: string, hint: string): LaunchFailure {
  return new LaunchFailure('APPLY_FAILED', `${problem} Nothing was changed.`, { hint });
}
