import { expectSuccess } from '../runs/processes.ts';
import { openRun, runFolder, type Run } from '../runs/run.ts';
import { stopProcesses } from '../runs/stop.ts';
import { startScript } from './script.ts';

const WORDING = {
  subject: 'The cleanup script',
  failed: 'CLEANUP_FAILED',
  timedOut: 'CLEANUP_FAILED',
  timeoutField: 'setup',
} as const;

/** Runs the cleanup script once per `occasion`, under an agentctl of its own. */
export async function runCleanup(closed: Run, occasion: string): Promise<void> {
  const { host, record, request, runId, signal, machine } = closed;
  // Before a checkout or a prepare script there is nothing that it could be meant for.
  const isUntouched = record.workspace?.state === 'claimed' && request.prepare === undefined;
  if (request.cleanup === undefined || isUntouched || !(await machine.kindOf(closed.workspace))) return;

  const folder = runFolder(host, { id: record.id, runId: occasion });
  const run = openRun(host, record, runId, { signal, failsAs: 'CLEANUP_FAILED', folder });
  await startScript(run, 'cleanup');
  const exit = await run.supervisor.awaitExit({ name: 'cleanup' });
  await stopProcesses(host, folder, signal);
  expectSuccess(run, exit, WORDING);
}
