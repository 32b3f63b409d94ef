import type { ProcessName } from '../../contract/log.ts';
import { expectSuccess, type FailureWording } from './process-failure.ts';
import type { RunContext } from './run-context.ts';
import type { ProcessContext } from './start-process.ts';

interface ProcessAfterClose {
  /** Names its agentctl. A second call with the same id joins the process, and does not start it again. */
  supervisorId: string;
  name: ProcessName;
  wording: FailureWording;
  start: (run: ProcessContext) => Promise<unknown>;
}

/** Runs a process for a closed run, under an agentctl of its own. Everything that the process started ends with it. */
export async function runAfterClose(closed: Pick<RunContext, 'reopen'>, process: ProcessAfterClose): Promise<void> {
  const { supervisorId, name, wording, start } = process;
  const run = closed.reopen({ supervisorId, defaultErrorCode: wording.failed });
  await start(run);
  const exit = await run.supervisor.awaitExit({ name });
  await run.supervisor.stop();
  expectSuccess(run, exit, wording);
}
