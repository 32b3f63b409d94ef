import { shortHash } from '../../system/home.ts';
import { expectSuccess, type FailureWording } from '../context/process-failure.ts';
import { updateWorkspace } from '../context/run-context.ts';
import type { ProcessContext } from '../context/start-process.ts';
import { SETUP_WORDING, startScript } from './script.ts';
import { acceptVariables } from './variables.ts';

const WORDING: FailureWording = { ...SETUP_WORDING, subject: 'The warm script' };

/** Runs the warm script, unless the workspace already has its results, from a spare or from an earlier run. */
export async function runWarmScript(run: ProcessContext): Promise<void> {
  const { request, record, runRecord, runId } = run.state;
  if (!request.warm) return;
  const script = shortHash(request.warm.script);
  const { warmed, spareHead } = record.workspace ?? {};
  const mustRun = warmed?.script !== script || warmed.runId === runId;
  run.report.add({ warm: { spare: spareHead !== undefined && runRecord.plan?.checkout === true, ran: mustRun } });
  if (!mustRun) return;
  // If the script fails halfway, the workspace has the results of neither this script nor the earlier one.
  if (warmed) await updateWorkspace(run, { warmed: undefined });
  await startScript(run, 'warm');
  expectSuccess(run, await run.supervisor.awaitExit({ name: 'warm' }), WORDING);
  await updateWorkspace(run, { warmed: { script, runId, variablesFile: await acceptVariables(run, 'warm') } });
}
