import { join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import type { Snapshot } from '../../contract/result.ts';
import { firstFew, quoted } from '../../contract/text.ts';
import type { Machine } from '../../system/machine.ts';
import { GitFailure } from '../git/failure.ts';
import { filteredAmong } from '../git/filters.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { readRefs, type Repository } from '../git/git.ts';
import { lfsFilter, newLfsObjects } from '../git/lfs.ts';
import { sendObjects } from '../git/objects.ts';
import { reopenView } from '../git/view.ts';
import { carryLfsFiles } from '../git/transfer.ts';
import type { Run } from '../context/run-context.ts';
import { storeOf, storePath } from '../snapshots/store.ts';
import { listAll, type UserRepository } from '../worktrees/repository.ts';
import { applyFailed, type ApplyPlan } from './apply-plan.ts';

export type Change = Required<Pick<ApplyPlan, 'from' | 'to'>> & Pick<ApplyPlan, 'branch'> & { gitDir: string };

const UNFINISHED = ['MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REVERT_HEAD', 'rebase-merge', 'rebase-apply'];

/** The checkout whose files are to move, if there is one. Fails where something of the user's is in the way. */
export async function findCheckout(run: Run, repo: UserRepository, { branch }: Change, files: Snapshot['files']) {
  const { machine } = run;
  const path = branch === undefined ? repo.path : await checkedOutAt(repo, branch);
  const filtered = await filteredAmong(run.git.checkout(path ?? repo.path), () =>
    files.flatMap((file) => (file.status === 'deleted' ? [] : [file.path])),
  );
  if (filtered.length > 0) {
    const problem = `A filter of the checkout manages ${firstFew(filtered)}, and a snapshot holds files as they are on disk.`;
    throw applyFailed(problem, `Copy the work by hand, from ${run.workspace}.`);
  }
  const inTheWay = path === undefined ? [] : await obstacles(machine, path, files);
  if (inTheWay.length > 0) throw workInTheWay(run, path ?? repo.path, firstFew(inTheWay));
  return path;
}

/** What stands where the change adds a file, and is not going itself. Git would overwrite what is ignored without a word. */
async function obstacles(machine: Machine, root: string, files: Snapshot['files']): Promise<string[]> {
  const going = new Set(files.flatMap(({ path, status }) => (status === 'deleted' ? [path.toLowerCase()] : [])));
  const found = new Set<string>();
  const visit = async (path: string, below: string[]): Promise<void> => {
    const kind = await machine.kindOf(join(root, path));
    if (kind === undefined || found.size > 10) return;
    if (kind !== 'folder') {
      if (!going.has(path.toLowerCase())) found.add(path);
      return;
    }
    const [next, ...rest] = below;
    const names = next === undefined ? ((await machine.list(join(root, path))) ?? []) : [next];
    for (const name of names) await visit(join(path, name), rest);
  };
  for (const { path, status } of files) if (status === 'added') await visit('.', path.split('/'));
  return [...found];
}

/** Moves the files and the branch. Done again after a crash, it goes on from where that left off. */
export async function land(
  run: Run,
  repo: UserRepository,
  change: Change,
  checkout: string | undefined,
): Promise<void> {
  const { branch, from, to, gitDir } = change;
  const scratch = run.git.bare(gitDir);
  await copyLfsObjects(run, scratch, repo, change);
  const lfs = {
    ...(await lfsFilter(run.machine)),
    'lfs.storage': join(repo.common, 'lfs'),
    'lfs.skipdownloaderrors': 'true',
  };
  if (branch === undefined) {
    await moveFiles(run, await reopenView(run, repo.path, gitDir), repo.path, [from, to], lfs);
    return;
  }

  const ref = `refs/heads/${branch}`;
  const tip = (await readRefs(repo.repository, [ref])).get(ref) ?? '';
  if (tip !== from) {
    if ((await repo.repository.ask(['merge-base', '--is-ancestor', to, tip])) !== undefined) return;
    throw applyFailed(`The branch ${quoted(branch)} moved while the work was being checked.`, 'Apply it again.');
  }
  await sendObjects(scratch, repo.common, [to, `^${from}`]);
  const move = async (trees: string[]) => {
    if (checkout !== undefined)
      await moveFiles(run, run.git.checkout(checkout), checkout, trees, {
        ...lfs,
        ...(await run.git.habits(checkout)),
      });
  };
  await move([from, to]);
  try {
    await run.git.checkout(checkout ?? repo.path).run(['update-ref', '-m', `slipway apply: ${run.id}`, ref, to, from]);
  } catch (error) {
    await move([to, from]);
    throw error;
  }
}

async function checkedOutAt(repo: UserRepository, branch: string): Promise<string | undefined> {
  let found;
  for (const { path, branch: current, isMissing } of await repo.inTurn(() => listAll(repo))) {
    const own = isMissing ? undefined : (await gitFoldersOf(repo.machine, path))?.own;
    if (own === undefined) continue;
    const [unfinished] = ((await repo.machine.list(own)) ?? []).filter((name) => UNFINISHED.includes(name));
    // During a rebase HEAD is detached, and the branch is named here.
    const rebased = unfinished && (await repo.machine.read(join(own, unfinished, 'head-name')))?.trim();
    if (current !== branch && rebased !== `refs/heads/${branch}`) continue;
    if (unfinished)
      throw applyFailed(
        `${path} is in the middle of a merge, rebase, revert or cherry-pick.`,
        'Finish or abort that first.',
      );
    found = path;
  }
  return found;
}

/** As `git switch` does: all of the files, or none where one has changes of its own. */
async function moveFiles(
  run: Run,
  repository: Repository,
  path: string,
  trees: string[],
  config: Record<string, string>,
) {
  try {
    await repository.attempt(['update-index', '-q', '--ignore-submodules', '--refresh'], { config });
    await repository.run(['read-tree', '-m', '-u', ...trees], { config });
  } catch (error) {
    const name =
      error instanceof GitFailure
        ? /(?:Entry|file|Updating) '(.*)' (?:not uptodate|would)/.exec(error.output ?? '')?.[1]
        : undefined;
    throw name === undefined ? error : workInTheWay(run, path, name);
  }
}

/** A snapshot holds pointers, and the store holds their files. */
async function copyLfsObjects(
  run: Run,
  scratch: Repository,
  repo: UserRepository,
  { from, to }: Change,
): Promise<void> {
  const { machine } = run;
  if (!(await machine.kindOf(join(storePath(run), 'lfs/objects')))) return;
  await carryLfsFiles(storeOf(run), { ...repo, gitDir: repo.common }, await newLfsObjects(scratch, from, to));
}

function workInTheWay({ id }: Run, path: string, names: string): LaunchFailure {
  return new LaunchFailure(
    'APPLY_CONFLICT',
    `${path} has uncommitted work in the way: ${names}. Nothing was changed.`,
    {
      hint: `Commit it or move it away, or merge into it with \`slipway apply ${id} --uncommitted\`. The launch's work stays in its snapshot.`,
    },
  );
}
