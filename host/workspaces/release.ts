import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import { reportWait, waitFor, waitingFor } from '../../system/waits.ts';
import { updateWorkspace, type RunContext } from '../context/run-context.ts';
import { companionsFolderOf } from '../machines/location.ts';
import { JOB_PREFIX, type Jobs } from '../runtime/jobs.ts';
import { runCleanup } from '../scripts/cleanup.ts';
import { destroyMachine } from './machine.ts';
import type { OwnFolderDependencies } from './own-folder.ts';
import type { ProviderFor } from './provider.ts';

export interface RemovalDependencies {
  jobs: Pick<Jobs, 'abort'>;
  providerFor: ProviderFor;
}

export type ReleaseDependencies = RemovalDependencies & Pick<OwnFolderDependencies, 'links'>;

/**
 * Removes the workspace at the end of a run, if `keep` allows that. A run that ended before it claimed the workspace
 * leaves it as it is.
 */
export async function releaseWorkspace(dependencies: ReleaseDependencies, run: RunContext): Promise<void> {
  const { state, report } = run;
  const { workspace, snapshot } = state.record;
  const { keep } = state.request;
  const { plan } = state.runRecord;
  const isConflict = report.values.failure?.code === 'WORKSPACE_CONFLICT';
  // A machine that was created for this run, which failed before it had a workspace, holds nothing.
  if (!plan && !isConflict && (workspace?.state ?? 'removed') === 'removed') {
    // An executor that failed to create a machine will probably fail to remove it too. `gc` finds any that is left.
    const destroying = destroyMachine(dependencies.links, run, { keepFolder: true });
    await waitFor(destroying, waitingFor('its machine to be removed', run)).catch(() => {
      run.signal.throwIfAborted();
    });
  }
  if (!workspace || !plan || workspace.state === 'contested' || keep === 'always') return;
  const isSaved = snapshot?.runId === state.runId && !snapshot.omitted;
  if (workspace.worked && !(keep === 'never' && isSaved)) return;

  await removeWorkspace(dependencies, run, { supervisorId: `${state.runId}-cleanup`, force: false });
  report.add({ workspaceRemoved: true });
}

/** Runs the cleanup script under `supervisorId`, and removes the workspace. Returns whether its branch was kept. */
export async function removeWorkspace(
  dependencies: RemovalDependencies,
  run: RunContext,
  options: { supervisorId: string; force: boolean },
): Promise<boolean> {
  const { workspace, checkout } = run.state.record;
  if (!workspace) return false;
  if (workspace.state !== 'removing' && workspace.state !== 'removed') await startRemoval(dependencies, run, options);
  let isBranchKept = workspace.isBranchKept === true;
  // After a removal, anything at that path belongs to someone else, and so does a branch that the launch did not keep.
  if (workspace.state !== 'removed' || (isBranchKept && !(await run.machine.kindOf(run.workspace)))) {
    isBranchKept = await reportWait(
      dependencies.providerFor(run.state.request).destroy(run, options.force),
      waitingFor('the workspace to be deleted', run),
    );
    // On a remote machine, they have gone with the launch's folder.
    if (!run.location.link) await run.machine.remove(companionsFolderOf(run.location));
    await run.sharedHistory.remove();
    await updateWorkspace(run, { state: 'removed', isBranchKept, scriptTip: undefined });
  }
  if (isBranchKept)
    run.report.warn(
      `The branch ${checkout?.branch ?? ''} stays: it has commits that no other ref contains, or it is checked out.`,
    );
  return isBranchKept;
}

async function startRemoval(
  { jobs }: Pick<RemovalDependencies, 'jobs'>,
  run: RunContext,
  { supervisorId, force }: { supervisorId: string; force: boolean },
): Promise<void> {
  await runCleanup(run, supervisorId).catch((error: unknown) => {
    run.signal.throwIfAborted();
    if (!force) throw error;
    run.report.warn(messageOf(error));
  });
  await jobs.abort(JOB_PREFIX.command(run.state.id), new LaunchFailure('NO_WORKSPACE', 'The workspace was removed.'));
  // A half-removed folder looks like uncommitted work. So the decision to remove it is recorded first.
  await updateWorkspace(run, { state: 'removing' });
}
