import type { ApplyOptions } from '../../../contract/operations.ts';
import { localPath } from '../../../contract/repo.ts';
import { quoted } from '../../../contract/text.ts';
import type { RunContext } from '../../context/run-context.ts';
import { planDelivery, type Target } from '../../delivery/plan.ts';
import { gitFoldersOf } from '../../git/folders.ts';
import type { GitTools, Repository } from '../../git/git.ts';
import { readRef, isAncestor, hasCommit } from '../../git/repository.ts';
import type { LaunchRecord } from '../../records/record.ts';
import { checkoutOf, type RunState } from '../../records/run-state.ts';
import { currentBranch, openRepository, type UserRepository } from '../../worktrees/repository.ts';
import { applyFailed } from './failures.ts';

/** The repository that gets the work: `into`, else the checkout that the launch came from, else the caller's. */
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

export async function findTargetBranch(repo: UserRepository, onto: string | undefined, head: string) {
  const branch = onto ?? (await currentBranch(repo));
  if (branch === undefined)
    throw applyFailed(`${repo.path} is on no branch.`, 'Name one with --onto, or use --uncommitted.');
  const ref = `refs/heads/${branch}`;
  const tip = await readRef(repo.repository, ref);
  if (tip !== undefined) return { branch, tip };
  throw applyFailed(
    `${repo.path} has no branch ${quoted(branch)}.`,
    `Create it first, with \`git branch\`. The launch started from ${head}.`,
  );
}

/** The launch's earlier applies to this repository, newest first. */
export function earlierApplies({ applied = [] }: LaunchRecord, repo: UserRepository) {
  return applied
    .filter(({ into }) => into === repo.path)
    .map(({ tree, commit, delivery }) => ({ commit, ...(delivery ?? { tree, upstream: [], heads: [] }) }))
    .reverse();
}

/** The latest earlier apply whose changes `tip` has: by its commit, or because applying it again changes nothing. */
export async function findLastApplied(scratch: Repository, state: RunState, repo: UserRepository, target: Target) {
  const { head } = checkoutOf(state);
  for (const { commit, ...earlier } of earlierApplies(state.record, repo)) {
    if (target.takesParents && commit && (await isAncestor(repo.repository, commit, target.tip))) return earlier;
    const again = await planDelivery(
      scratch,
      { ...earlier, head, forkPoint: head },
      { ...target, takesParents: false },
    );
    if (!again.conflicts && again.tree === again.baseTree) return earlier;
  }
  return undefined;
}
