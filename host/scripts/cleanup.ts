import { runBeside } from '../context/run-after-close.ts';
import type { Run } from '../context/run-context.ts';
import { startScript } from './script.ts';

const WORDING = {
  subject: 'The cleanup script',
  failed: 'CLEANUP_FAILED',
  timedOut: 'CLEANUP_FAILED',
  timeoutField: 'setup',
} as const;

export async function runCleanup(run: Run, occasion: string): Promise<void> {
  const { record, request, machine } = run;
  // Before a checkout or a prepare script there is nothing that it could be meant for.
  const isUntouched = record.workspace?.state === 'claimed' && request.prepare === undefined;
  if (request.cleanup === undefined || isUntouched || !(await machine.kindOf(run.workspace))) return;
  await runBeside(run, occasion, 'cleanup', WORDING, (beside) => startScript(beside, 'cleanup'));
}
