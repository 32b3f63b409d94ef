import { expectSuccess } from '../context/process-failure.ts';
import { updateWorkspace } from '../context/run-context.ts';
import type { ProcessContext } from '../context/start-process.ts';
import { hasGate, runGatedSetup } from './gate.ts';
import { SETUP_WORDING, startScript } from './script.ts';
import { acceptVariables } from './variables.ts';
import { runWarmScript } from './warm.ts';

/**
 * Runs the warm script, and then the setup script: on its own, or as the rest of a prepare script that waits at its
 * gate.
 */
export async function runSetupScript(run: ProcessContext): Promise<void> {
  const { request, record, runRecord } = run.state;
  // Setup sets its variables anew. With those of its last run, a PATH would grow at each resume.
  if (record.workspace?.variablesFile) await updateWorkspace(run, { variablesFile: undefined });
  await runWarmScript(run);
  if (hasGate(request, runRecord.plan?.checkout)) await runGatedSetup(run);
  else if (request.setup === undefined) return;
  else {
    await startScript(run, 'setup');
    expectSuccess(run, await run.supervisor.awaitExit({ name: 'setup' }), SETUP_WORDING);
  }
  const variablesFile = await acceptVariables(run, 'setup');
  if (variablesFile !== undefined) await updateWorkspace(run, { variablesFile });
}
