import { join } from 'node:path';
import { LaunchFailure } from '../../contract/failure.ts';
import { isPullRequest } from '../../contract/request.ts';
import { quoted } from '../../contract/text.ts';
import { allOf } from '../../system/promises.ts';
import { isRemade, markWorkspace, type Run } from '../context/run-context.ts';
import { readRefs } from '../git/git.ts';

/** An address that names a transport which does not exist, so that a push fails without reaching any host. */
export const READ_ONLY_URL = 'pull-request-is-read-only::';

/** Puts the workspace on the local branch at `head`. A branch that is in the way stays as it is. */
export async function checkOut(run: Run, branch: string, head: string, isRedone: boolean): Promise<void> {
  const { request, workspace } = run;
  const repository = run.git.checkout(workspace);
  // The built-in clone makes no local branch.
  const standing = request.prepare === undefined && !isRedone ? undefined : await requireNoConflict(run, branch, head);
  if (request.prepare !== undefined && run.own.preparedEdits === undefined) {
    const edits = (await repository.ask(['stash', 'create'])) ?? '';
    await run.update((_, own) => (own.preparedEdits = edits));
  }

  const options = { env: { GIT_LFS_SKIP_SMUDGE: '1' } };
  const target = standing === head ? ['--no-guess', branch] : ['--no-track', '--force-create', branch, head];
  // What a warm script makes is mostly ignored, and git would replace such a file without a word.
  if (run.record.workspace?.spareHead !== undefined) target.unshift('--no-overwrite-ignore');
  const switchOver = async () => {
    // Files that an interrupted checkout had written would otherwise count as someone's work.
    await repository.run(['switch', '--quiet', ...(isRedone ? ['--force'] : []), ...target], options);
    if (isRedone && run.own.preparedEdits)
      await repository.run(['stash', 'apply', '--quiet', run.own.preparedEdits], options);
  };
  await allOf([switchOver(), setPushing(run, branch)]);
}

async function setPushing({ request, git, workspace }: Run, branch: string): Promise<void> {
  const set = (key: string, value: string) => git.checkout(workspace).run(['config', '--replace-all', key, value]);
  if (isPullRequest(request)) await set('remote.origin.pushurl', READ_ONLY_URL);
  else if (request.branch !== undefined) {
    await set(`branch.${branch}.remote`, 'origin');
    await set(`branch.${branch}.merge`, `refs/heads/${branch}`);
  }
}

/** Returns where the local branch stands, if there is one. */
async function requireNoConflict(run: Run, branch: string, head: string): Promise<string | undefined> {
  const [ref, upstream] = [`refs/heads/${branch}`, `refs/remotes/origin/${branch}`];
  const refs = await readRefs(run.git.checkout(run.workspace), ['refs/heads', upstream]);
  // A resume stays on its commit, though a fresh clone has the branch where origin has it now. That is nobody's work.
  const isFreshCopy = isRemade(run) && refs.get(ref) === refs.get(upstream);
  for (const [other, commit] of refs) {
    const isInTheWay =
      other === ref ? commit !== head && !isFreshCopy : other.startsWith(`${ref}/`) || ref.startsWith(`${other}/`);
    if (!isInTheWay) continue;
    await markWorkspace(run, { state: 'contested' });
    throw branchConflict(other.slice('refs/heads/'.length), commit, { branch, head }, run.workspace);
  }
  return refs.get(ref);
}

function branchConflict(other: string, commit: string, wanted: { branch: string; head: string }, where: string) {
  const message = `The branch ${quoted(wanted.branch)} is to be at ${wanted.head}, but the local branch ${quoted(other)} is in its way, at ${commit}.`;
  return new LaunchFailure('BRANCH_CONFLICT', message, {
    hint: `That branch stays as it is, in ${where}. Use another name for one of them.`,
  });
}

/** Removes the locks that git left when it was killed. Only for a repository in which nothing else can be running. */
export async function clearLocks({ machine }: Run, folder: string): Promise<void> {
  const visit = async (path: string): Promise<void> => {
    for (const name of (await machine.list(path)) ?? []) {
      if (name.endsWith('.lock')) await machine.remove(join(path, name));
      else if (name !== 'objects') await visit(join(path, name));
    }
  };
  await visit(folder);
}
