import { dirname, join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import { quoted } from '../../contract/text.ts';
import { withoutFilters } from '../git/filters.ts';
import { isBehindLink } from '../git/folders.ts';
import { isBare } from '../git/inspect.ts';
import { withIsolatedCheckout } from '../git/isolated-checkout.ts';
import { treeOf, readRefs, readRef } from '../git/repository.ts';
import { transferObjects } from '../git/transfer.ts';
import { branch as branchOf, dir, slug } from './names.ts';
import { headOf, listWorktrees, objectStoreOf, type UserRepository } from './repository.ts';

/** Fails, and changes nothing, unless a new worktree can have this name. */
export async function requireFreeName(
  repo: UserRepository,
  name: string,
  hasBranch: boolean,
  path = dir(repo.path, name),
): Promise<void> {
  if ((await listWorktrees(repo)).some((listed) => listed.path === path)) {
    throw new LaunchFailure(
      'WORKSPACE_CONFLICT',
      `The slug ${quoted(slug(name))} is in use, by the worktree ${path}.`,
      {
        hint: 'Choose another name, or remove that worktree first.',
      },
    );
  }
  await requireNoLeftover(repo, path);

  const ref = `refs/heads/${branchOf(name)}`;
  const refs = hasBranch ? [...(await readRefs(repo.repository, ['refs/heads/slipway'])).keys()] : [];
  const conflictingRef = refs.find((other) => other === 'refs/heads/slipway' || `${other}/`.startsWith(`${ref}/`));
  if (conflictingRef !== undefined) {
    const message = `${repo.path} has a branch ${quoted(conflictingRef.slice('refs/heads/'.length))}, which conflicts with ${branchOf(name)}.`;
    throw new LaunchFailure('BRANCH_CONFLICT', message, {
      hint: 'That branch was not changed. Choose another name, or rename the branch.',
    });
  }
}

/**
 * Fails if the worktree's path exists, or is behind a symbolic link. In a plain folder, git would find the parent
 * repository, so anything that ran there would work on the user's own checkout.
 */
export async function requireNoLeftover({ machine, path: root }: UserRepository, path: string): Promise<void> {
  const isLinked = path.startsWith(`${root}/`) && (await isBehindLink(machine, root, path.slice(root.length + 1)));
  if (!isLinked && !(await machine.kindOf(path))) return;
  const problem = isLinked
    ? 'lies behind a symbolic link'
    : 'is a leftover folder, which git does not list as a worktree';
  throw new LaunchFailure('WORKSPACE_CONFLICT', `${path} ${problem}.`, {
    hint: 'Nothing in it was changed. Move it away, or choose another name.',
  });
}

/** Creates the worktree's empty folder, with a .gitignore beside it that hides it from the user's `git status`. */
export async function reserveFolder({ machine }: UserRepository, path: string): Promise<void> {
  const ignore = join(dirname(path), '.gitignore');
  // Rewriting the file would leave it empty for a moment, during which git would not ignore the other worktrees.
  if (!(await machine.read(ignore))) await machine.write(ignore, '*\n');
  await machine.makeFolder(path);
}

/**
 * Adds a worktree without checking out its files. If `branch` exists, the worktree is at that branch's tip, and
 * otherwise at `commit`. Returns the commit at the worktree's HEAD.
 */
export async function addWorktree(
  repo: UserRepository,
  path: string,
  commit: string,
  branch: string | undefined,
): Promise<string> {
  const { repository } = repo;
  await reserveFolder(repo, path);
  const ref = `refs/heads/${branch ?? ''}`;
  const existingTip = branch === undefined ? undefined : await readRef(repository, ref);
  const create = branch === undefined ? ['--detach'] : ['--no-track', '-b', branch];
  const target = branch !== undefined && existingTip !== undefined ? [path, branch] : [...create, path, commit];
  // Git would otherwise copy the main worktree's sparse-checkout patterns.
  await repository.run(['worktree', 'add', '--quiet', '--no-checkout', ...target], {
    config: { 'core.sparseCheckout': 'false' },
  });
  return existingTip ?? commit;
}

/** Writes a new worktree's files as git stores them: no filter runs, and LFS files stay pointers. */
export async function checkOutFiles({ git }: UserRepository, path: string): Promise<void> {
  const repository = (await withoutFilters(git, path)).workTree(path);
  await repository.run(['read-tree', '--reset', '-u', 'HEAD'], { config: { 'core.sparseCheckout': 'false' } });
}

/** Commits the checkout's uncommitted work on no branch. The checkout's index, files and stashes are not changed. */
export async function commitUncommitted(repo: UserRepository): Promise<{ commit: string; warnings: string[] }> {
  if (await isBare(repo, repo.path)) return { commit: await headOf(repo), warnings: [] };
  return withIsolatedCheckout(repo, repo.path, async ({ repository, head, gitDir, writeTree }) => {
    const { tree, nested } = await writeTree();
    const warnings = nested.map((path) => `The nested repository ${path} is not in the worktree.`);
    if (tree === (await treeOf(repository, head))) return { commit: head, warnings };
    const commit = await repository.run(['commit-tree', '-p', head, '-m', 'Uncommitted work', tree]);
    const { machine } = repo;
    await transferObjects({ machine, gitDir, repository }, objectStoreOf(repo), [commit, `^${head}`]);
    const lfs = 'lfs/objects';
    if (await repo.machine.kindOf(join(gitDir, lfs)))
      await repo.machine.copy(join(gitDir, lfs), join(repo.common, lfs));
    return { commit, warnings };
  });
}

export function uncommittedWarning({ path }: UserRepository): string {
  return `${path} has uncommitted work, which the worktree does not have. --dirty (dirty: true) starts from it.`;
}
