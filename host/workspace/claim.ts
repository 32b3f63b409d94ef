import { executorOf } from '../executors/executor.ts';
import { markWorkspace, type Run } from '../runs/run.ts';
import { workspaceConflict } from './conflict.ts';

/**
 * Settles, before any script runs, whether the run goes on in an earlier checkout. If it does not, the launch gets an
 * empty folder. One that holds something unexpected is never wiped.
 */
export async function claimWorkspace(run: Run): Promise<{ isFresh: boolean }> {
  const { machine, record } = run;
  const executor = executorOf(run);
  const path = record.workspace?.path ?? (await executor.reserve(run));
  const state = record.workspace?.state ?? 'claimed';
  const isVacant = !(await machine.kindOf(path)) || (await machine.list(path))?.length === 0;

  if (!isVacant && state === 'ready') {
    if (!(await executor.holdsCheckout(run)))
      throw workspaceConflict(path, "was the launch's checkout, but is not any more");
    await markWorkspace(run, { worked: true });
    return { isFresh: false };
  }
  if (!isVacant && state === 'contested') throw workspaceConflict(path, 'holds the branch of an earlier conflict');
  if (!isVacant && state === 'removed') throw workspaceConflict(path, 'exists, and this launch did not make it');

  await markWorkspace(run, { path, state: 'claimed', worked: false, isUnsaved: undefined, copied: undefined });
  await executor.empty(run);
  if (run.record.workspace?.hasScriptCommits) await markWorkspace(run, { hasScriptCommits: undefined });
  return { isFresh: true };
}
