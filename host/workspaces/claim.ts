import { executorOf } from './provider.ts';
import { proveHead } from '../checkout/verify.ts';
import { markWorkspace, type Run } from '../context/run-context.ts';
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

  if (!isVacant && (state === 'ready' || state === 'spoiled')) {
    if (!(await executor.holdsCheckout(run)))
      throw workspaceConflict(path, "was the launch's checkout, but is not any more");
    // It never had its proof, and an agent is not to start on another commit than the one reported.
    if (state === 'spoiled') await proveHead(run, `Put HEAD back, or delete ${path} to have it made again.`);
    await markWorkspace(run, { state: 'ready', worked: true, scriptTip: undefined });
    return { isFresh: false };
  }
  if (!isVacant && state === 'contested') throw workspaceConflict(path, 'holds the branch of an earlier conflict');
  if (!isVacant && state === 'removed') throw workspaceConflict(path, 'exists, and this launch did not make it');

  await markWorkspace(run, {
    path,
    state: 'claimed',
    worked: false,
    isUnsaved: undefined,
    copied: undefined,
    warmed: undefined,
  });
  await executor.empty(run);
  if (run.record.workspace?.scriptTip) await markWorkspace(run, { scriptTip: undefined });
  return { isFresh: true };
}

/** A script that moves HEAD and then fails is never caught by the second proof. So a run that ends before its agent looks. */
export async function noteMovedHead(run: Run): Promise<void> {
  if (run.record.workspace?.state !== 'ready' || !run.own.plan?.checkout) return;
  try {
    await proveHead(run);
  } catch {
    run.signal.throwIfAborted();
    await markWorkspace(run, {
      state: 'spoiled',
      scriptTip: await run.git.checkout(run.workspace).ask(['rev-parse', 'HEAD']),
    });
  }
}
