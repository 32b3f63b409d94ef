import type { ProcessName } from '../../contract/log.ts';
import { expectSuccess, type Wording } from './start-process.ts';
import { openRun, type Run } from './run-context.ts';
import { stopProcesses } from '../processes/processes.ts';

/** Runs a process for a run that is closed, once per `occasion`, under an agentctl of its own. All that it started ends with it. */
export async function runBeside(
  closed: Run,
  occasion: string,
  name: ProcessName,
  wording: Wording,
  start: (run: Run) => Promise<unknown>,
): Promise<void> {
  const { host, record, runId, signal } = closed;
  const run = openRun(host, record, runId, { signal, failsAs: wording.failed, occasion, isOnHost: !closed.place.link });
  await start(run);
  const exit = await run.supervisor.awaitExit({ name });
  await stopProcesses(host, run.place, run.folder, signal);
  expectSuccess(run, exit, wording);
}
