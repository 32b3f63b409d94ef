import { requireRecordedHead } from '../checkout/verify.ts';
import { updateWorkspace, type RunContext } from '../context/run-context.ts';
import { workspaceConflict } from './conflict.ts';
import type { WorkspaceProvider } from './provider.ts';

/**
 * Decides, before any script runs, whether the run continues in an earlier checkout. If not, the launch gets an empty
 * folder. A folder that holds something unexpected is never emptied.
 */
export async function claimWorkspace(provider: WorkspaceProvider, run: RunContext): Promise<{ isFresh: boolean }> {
  const { machine } = run;
  const recorded = run.state.record.workspace;
  const path = recorded?.path ?? (await provider.reserve(run));
  const state = recorded?.state ?? 'claimed';
  const isVacant = !(await machine.kindOf(path)) || (await machine.list(path))?.length === 0;

  if (!isVacant && (state === 'ready' || state === 'spoiled')) {
    if (!(await provider.holdsCheckout(run)))
      throw workspaceConflict(path, "was the launch's checkout, but is not any more");
    // A script moved HEAD in an earlier run, and the agent must not start on another commit than the one reported.
    if (state === 'spoiled') await requireRecordedHead(run, `Restore HEAD, or delete ${path} to have it recreated.`);
    await updateWorkspace(run, { state: 'ready', worked: true, scriptTip: undefined });
    return { isFresh: false };
  }
  if (!isVacant && state === 'contested') throw workspaceConflict(path, 'holds the branch of an earlier conflict');
  if (!isVacant && state === 'removed') throw workspaceConflict(path, 'exists, and this launch did not make it');

  const cleared = {
    isUnsaved: undefined,
    copied: undefined,
    warmed: undefined,
    variablesFile: undefined,
    pendingSync: undefined,
  };
  await updateWorkspace(run, { path, state: 'claimed', worked: false, ...cleared });
  await provider.empty(run);
  if (run.state.record.workspace?.scriptTip) await updateWorkspace(run, { scriptTip: undefined });
  return { isFresh: true };
}

/**
 * For a run that ends before its agent starts: records whether a script has moved HEAD. If the script then failed, the
 * second `verifyHead` step never ran.
 */
export async function recordMovedHead(run: Pick<RunContext, 'state' | 'git' | 'workspace' | 'signal'>): Promise<void> {
  const { record, runRecord } = run.state;
  if (record.workspace?.state !== 'ready' || !runRecord.plan?.checkout) return;
  try {
    await requireRecordedHead(run);
  } catch {
    run.signal.throwIfAborted();
    const scriptTip = await run.git.workTree(run.workspace).runIgnoringFailure(['rev-parse', 'HEAD']);
    await updateWorkspace(run, { state: 'spoiled', scriptTip });
  }
}
