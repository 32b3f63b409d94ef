import { LaunchFailure } from '../../contract/failure.ts';
import type { ApplyOptions } from '../../contract/operations.ts';
import { localPath } from '../../contract/repo.ts';
import { firstFew, quoted, shellWord } from '../../contract/text.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { hasCommit, readRefs, type Repository } from '../git/git.ts';
import { mergeTrees } from '../git/merge.ts';
import { identityEnvironment } from '../git/settings.ts';
import { borrowObjects, makeView } from '../git/view.ts';
import { writeWorkingTree } from '../git/working-tree.ts';
import type { SnapshotRecord } from '../records/record.ts';
import { checkoutOf, type Run } from '../context/run-context.ts';
import { currentBranch, openRepository, type UserRepository } from '../worktrees/repository.ts';

/** What an apply is about to do. Its objects are in a git directory of the apply's own until it lands. */
export interface ApplyPlan {
  /** Absent where the work goes into the working files. */
  branch?: string;
  /** The branch's tip, or the tree of the working files. */
  from: string;
  /** The commit that holds the result. Absent where that would change nothing. */
  to?: string;
}

/** The checkout that gets the work. */
export async function findTarget(run: Run, { into, current }: ApplyOptions): Promise<UserRepository> {
  const source = localPath(run.request.repo);
  if (into !== undefined) return openRepository(run, into);
  if (source !== undefined && (await gitFoldersOf(run.machine, source))) return openRepository(run, source);

  const hint = `Run it in a checkout of ${run.request.repo}, or name one with --into.`;
  if (current === undefined) throw applyFailed('There is no checkout to apply to.', hint);
  const repo = await openRepository(run, current);
  const { head, base } = checkoutOf(run);
  const roots = await run.git.bare(run.record.snapshot?.repo ?? '').run(['rev-list', '--max-parents=0', head]);
  for (const commit of [head, base.commit, ...roots.split('\n')])
    if (await hasCommit(repo.repository, commit)) return repo;
  // Files that are new would merge into any repository without a conflict.
  throw applyFailed(`${repo.path} shares no history with the launch.`, hint);
}

/** Merges the snapshot into the branch or the working files, without changing either. */
export async function planApply(
  run: Run,
  repo: UserRepository,
  snapshot: SnapshotRecord,
  options: ApplyOptions,
  gitDir: string,
): Promise<ApplyPlan> {
  const { id, git } = run;
  const { head } = checkoutOf(run);
  const scratch = git.bare(gitDir);
  const earlier = (run.record.applied ?? []).filter(({ into }) => into === repo.path).reverse();
  const commitOf = async (
    tree: string,
    from: string,
    parent: string,
    user?: Parameters<typeof identityEnvironment>[0],
  ) => {
    if (tree === (await scratch.run(['rev-parse', `${from}^{tree}`]))) return undefined;
    const input = `${(options.message ?? `Apply the work of ${id}`).trimEnd()}\n`;
    return scratch.run(['commit-tree', '-p', parent, tree], { input, env: identityEnvironment(user) });
  };

  // What an earlier apply brought is not merged again, or a later run could never take it back.
  const baseFor = async (ours: string, branch?: string) => {
    for (const { commit, tree } of earlier) {
      if (branch && commit && (await repo.repository.ask(['merge-base', '--is-ancestor', commit, ours])) !== undefined)
        return tree;
      const again = await mergeTrees(scratch, head, ours, tree);
      if (!again.conflicts && again.tree === (await scratch.run(['rev-parse', `${ours}^{tree}`]))) return tree;
    }
    return head;
  };

  if (options.uncommitted) {
    const view = await makeView(run, repo.path, gitDir, [snapshot.repo]);
    const { tree: from } = await writeWorkingTree(view.repository);
    // Where the earlier work has been edited since, only a conflict shows that it is still there.
    const before = earlier
      .filter(({ tree }) => tree !== snapshot.tree)
      .slice(0, 1)
      .map(({ tree }) => tree);
    const tree = await merge(
      run,
      scratch,
      [await baseFor(from), ...before],
      from,
      snapshot,
      `the files of ${repo.path}`,
    );
    return { from, to: await commitOf(tree, from, view.head) };
  }

  const { branch, tip } = await findBranch(repo, options.onto, head);
  const user = await git.user(repo.path);
  if (!user)
    throw applyFailed(
      'Git does not know whose commit this is.',
      `Set user.name and user.email with \`git config\`, in ${repo.path} or for the worker's user.`,
    );
  await borrowObjects(run, gitDir, [repo.common, snapshot.repo], head);
  const tree = await merge(
    run,
    scratch,
    [await baseFor(tip, branch)],
    tip,
    snapshot,
    `the branch ${quoted(branch)}`,
    run.request.dirty,
  );
  return { branch, from: tip, to: await commitOf(tree, tip, tip, user) };
}

async function findBranch(repo: UserRepository, onto: string | undefined, head: string) {
  const branch = onto ?? (await currentBranch(repo));
  if (branch === undefined)
    throw applyFailed(`${repo.path} is on no branch.`, 'Name one with --onto, or use --uncommitted.');
  const ref = `refs/heads/${branch}`;
  const tip = (await readRefs(repo.repository, [ref])).get(ref);
  if (tip !== undefined) return { branch, tip };
  throw applyFailed(
    `${repo.path} has no branch ${quoted(branch)}.`,
    `Make it first, with \`git branch\`. The launch started from ${head}.`,
  );
}

/** The first clean merge, from one of `bases`. */
async function merge(
  { id }: Run,
  scratch: Repository,
  bases: string[],
  ours: string,
  snapshot: SnapshotRecord,
  what: string,
  isOnDirty = false,
) {
  let conflicts: string[] = [];
  for (const base of bases) {
    const merged = await mergeTrees(scratch, base, ours, snapshot.tree);
    if (!merged.conflicts) return merged.tree;
    ({ conflicts } = merged);
  }
  throw new LaunchFailure(
    'APPLY_CONFLICT',
    `The work conflicts with ${what}, in ${firstFew(conflicts)}. Nothing was changed.`,
    {
      hint: isOnDirty
        ? `It started from uncommitted work: \`slipway apply ${id} --uncommitted\` merges it into that.`
        : `\`slipway diff ${id}\` shows it. To resolve it by hand: git fetch ${shellWord(snapshot.repo)} ${snapshot.ref} && git cherry-pick FETCH_HEAD`,
    },
  );
}

export function applyFailed(problem: string, hint: string): LaunchFailure {
  return new LaunchFailure('APPLY_FAILED', `${problem} Nothing was changed.`, { hint });
}
