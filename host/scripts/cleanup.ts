import type { FailureWording } from '../context/process-failure.ts';
import { runAfterClose } from '../context/run-after-close.ts';
import type { RunContext } from '../context/run-context.ts';
import type { ProcessContext } from '../context/start-process.ts';
import { startScript } from './script.ts';

const WORDING: FailureWording = {
  subject: 'The cleanup script',
  failed: 'CLEANUP_FAILED',
  timedOut: 'CLEANUP_FAILED',
  timeoutField: 'setup',
};

/** Runs the request's cleanup script, if it has one, once for each `supervisorId`. */
export async function runCleanup(
  run: Pick<RunContext, 'state' | 'machine' | 'workspace' | 'reopen'>,
  supervisorId: string,
): Promise<void> {
  const { record, request } = run.state;
  // If there is no checkout yet, and no prepare script has run, there is nothing to clean up.
  const isUntouched = record.workspace?.state === 'claimed' && request.prepare === undefined;
  if (request.cleanup === undefined || isUntouched || !(await run.machine.kindOf(run.workspace))) return;
  const start = (cleanupRun: ProcessContext) => startScript(cleanupRun, 'cleanup');
  await runAfterClose(run, { supervisorId, name: 'cleanup', subject: 'the cleanup script', wording: WORDING, start });
}
