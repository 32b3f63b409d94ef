import { expectSuccess } from '../context/process-failure.ts';
import type { ProcessContext } from '../context/start-process.ts';
import { hasGate, runGatedSetup } from './gate.ts';
import { SETUP_WORDING, startScript } from './script.ts';
import { runWarmScript } from './warm.ts';

/**
 * Runs the warm script, and then the setup script: on its own, or as the rest of a prepare script that waits at its
 * gate.
 */
export async function runSetupScript(run: ProcessContext): Promise<void> {
  const { request, runRecord } = run.state;
  await runWarmScript(run);
  if (hasGate(request, runRecord.plan?.checkout)) return runGatedSetup(run);
  if (request.setup === undefined) return;
  await startScript(run, 'setup');
  expectSuccess(run, await run.supervisor.awaitExit({ name: 'setup' }), SETUP_WORDING);
}
