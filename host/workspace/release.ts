import { markWorkspace, type Run } from '../runs/run.ts';
import { runCleanup } from '../scripts/cleanup.ts';

/** Removes the workspace at the end of a run, where `keep` allows it. A run that never got one removes none. */
export async function releaseWorkspace(run: Run): Promise<void> {
  const { workspace } = run.record;
  if (!workspace || !run.own.plan || workspace.state === 'contested') return;
  if (run.request.keep === 'always' || workspace.worked) return;

  if (workspace.state !== 'removed') {
    await runCleanup(run, `${run.runId}-cleanup`);
    await run.machine.remove(run.workspace);
    await markWorkspace(run, { state: 'removed' });
  }
  run.found({ workspaceRemoved: true });
}
