import { LaunchFailure } from '../../contract/failure.ts';
import { markWorkspace, type Run } from '../runs/run.ts';

/**
 * Settles, before any script runs, whether the run goes on in an earlier checkout. If it does not, the launch gets an
 * empty folder. One that holds something unexpected is never wiped.
 */
export async function claimWorkspace(run: Run): Promise<{ isFresh: boolean }> {
  const { machine, workspace, git } = run;
  const state = run.record.workspace?.state;
  const isThere = (await machine.kindOf(workspace)) !== undefined;
  const isVacant = !isThere || (state !== undefined && (await machine.list(workspace))?.length === 0);

  if (state === 'ready' && !isVacant) {
    if ((await git.checkout(workspace).ask(['rev-parse', '--git-dir'])) === undefined) {
      throw workspaceConflict(workspace, "was the launch's checkout, but is no git repository any more");
    }
    await markWorkspace(run, { worked: true });
    return { isFresh: false };
  }
  if (!isVacant && state !== 'claimed' && state !== 'spoiled') {
    throw workspaceConflict(
      workspace,
      state === 'contested' ? 'holds the branch of an earlier conflict' : 'exists, and this launch did not make it',
    );
  }
  await markWorkspace(run, { state: 'claimed', worked: false });
  await emptyWorkspace(run);
  return { isFresh: true };
}

export async function emptyWorkspace({ machine, workspace }: Run): Promise<void> {
  await machine.remove(workspace);
  await machine.makeFolder(workspace);
}

export function workspaceConflict(path: string, problem: string): LaunchFailure {
  return new LaunchFailure('WORKSPACE_CONFLICT', `${path} ${problem}.`, {
    hint: 'Nothing in it was changed. Move it away and resume the launch, or use another id.',
  });
}
