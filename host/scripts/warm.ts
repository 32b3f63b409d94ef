import { shortHash } from '../../system/home.ts';
import { expectSuccess } from '../context/start-process.ts';
import { markWorkspace, type Run } from '../context/run-context.ts';
import { SETUP_WORDING, startScript } from './script.ts';

/** Runs the warm script, unless the workspace has what it makes: from a spare, or from an earlier run. */
export async function runWarmScript(run: Run): Promise<void> {
  const { request, record, own, runId } = run;
  if (!request.warm) return;
  const script = shortHash(request.warm.script);
  const { warmed, spareHead } = record.workspace ?? {};
  const isDue = warmed?.script !== script || warmed.runId === runId;
  run.found({ warm: { spare: spareHead !== undefined && own.plan?.checkout === true, ran: isDue } });
  if (!isDue) return;
  // One that fails halfway leaves the workspace as neither script would.
  if (warmed) await markWorkspace(run, { warmed: undefined });
  await startScript(run, 'warm');
  expectSuccess(run, await run.supervisor.awaitExit({ name: 'warm' }), {
    ...SETUP_WORDING,
    subject: 'The warm script',
  });
  await markWorkspace(run, { warmed: { script, runId } });
}
