import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import { executorOf } from './provider.ts';
import { destroyMachine } from './machine.ts';
import { markWorkspace, type Run } from '../context/run-context.ts';
import { runCleanup } from '../scripts/cleanup.ts';
import { commandsOf } from '../terminals/command.ts';

/** Removes the workspace at the end of a run, where `keep` allows it. A run that never got one removes none. */
export async function releaseWorkspace(run: Run): Promise<void> {
  const { workspace, snapshot } = run.record;
  const { keep } = run.request;
  // A machine that was made for this run alone holds nothing yet.
  const isConflict = run.findings.failure?.code === 'WORKSPACE_CONFLICT';
  if (!run.own.plan && !isConflict && (workspace?.state ?? 'removed') === 'removed') await dropUnusedMachine(run);
  if (!workspace || !run.own.plan || workspace.state === 'contested' || keep === 'always') return;
  const isSaved = snapshot?.runId === run.runId && !snapshot.omitted;
  if (workspace.worked && !(keep === 'never' && isSaved)) return;

  if (await removeWorkspace(run, `${run.runId}-cleanup`, false)) run.warn(branchKeptWarning(run));
  run.found({ workspaceRemoved: true });
}

/** An executor that could not make a machine seldom can remove one. `gc` finds any that is left. */
async function dropUnusedMachine(run: Run): Promise<void> {
  await destroyMachine(run, false).catch(() => {
    run.signal.throwIfAborted();
  });
}

/** Runs the cleanup script, and then removes the workspace. Returns whether its branch stays. */
export async function removeWorkspace(run: Run, occasion: string, force: boolean): Promise<boolean> {
  const state = run.record.workspace?.state;
  if (state === undefined) return false;
  if (state !== 'removing' && state !== 'removed') {
    await runCleanup(run, occasion).catch((error: unknown) => {
      run.signal.throwIfAborted();
      if (!force) throw error;
      run.warn(messageOf(error));
    });
    await run.host.jobs.abort(commandsOf(run.id), new LaunchFailure('NO_WORKSPACE', 'The workspace was removed.'));
    // Half a folder looks like work, so the verdict is written down first.
    await markWorkspace(run, { state: 'removing' });
  }
  // What stands at the path of a removed workspace is someone else's, and so is a branch that it did not leave.
  const hasLeftBranch = run.record.workspace?.isBranchKept === true;
  if (state === 'removed' && (!hasLeftBranch || (await run.machine.kindOf(run.workspace)))) return hasLeftBranch;
  const isBranchKept = await executorOf(run).destroy(run, force);
  await markWorkspace(run, { state: 'removed', isBranchKept, scriptTip: undefined });
  return isBranchKept;
}

export function branchKeptWarning({ record }: Run): string {
  return `The branch ${record.checkout?.branch ?? ''} stays: nothing else reaches its commits, or it is checked out.`;
}
