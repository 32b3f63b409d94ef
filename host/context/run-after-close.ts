import { LaunchFailure, toFailure } from '../../contract/failure.ts';
import type { ProcessName } from '../../contract/log.ts';
import { reportWait, waitingFor } from '../../system/waits.ts';
import { withDeniedHosts } from '../proxy/denied-hint.ts';
import { expectSuccess, type FailureWording } from './process-failure.ts';
import type { RunContext } from './run-context.ts';
import type { ProcessContext } from './start-process.ts';

interface ProcessAfterClose {
  /** Names its agentctl. A second call with the same id joins the process, and does not start it again. */
  supervisorId: string;
  name: ProcessName;
  /** What a status calls the process while it is waited for. */
  subject: string;
  wording: FailureWording;
  start: (run: ProcessContext) => Promise<unknown>;
}

/** Runs a process for a closed run, under an agentctl of its own. Everything that the process started ends with it. */
export async function runAfterClose(closed: Pick<RunContext, 'reopen'>, process: ProcessAfterClose): Promise<void> {
  const { supervisorId, name, subject, wording, start } = process;
  const run = closed.reopen({ supervisorId, defaultErrorCode: wording.failed });
  // The run's own signal aborts at a stop, and the process must then still be ended.
  const stop = () => run.reopen({ signal: new AbortController().signal }).supervisor.stop();
  let exit;
  try {
    await start(run);
    exit = await reportWait(run.supervisor.awaitExit({ name }), waitingFor(subject, run));
  } catch (error) {
    if (toFailure(error).code === 'STOPPED') await stop();
    throw error;
  }
  await run.supervisor.stop();
  try {
    expectSuccess(run, exit, wording);
  } catch (error) {
    throw LaunchFailure.from(withDeniedHosts(toFailure(error), run.proxy?.refusals()));
  }
}
