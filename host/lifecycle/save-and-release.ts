import type { Stopped } from '../../agentctl/protocol.ts';
import type { Config } from '../../contract/config.ts';
import { LaunchFailure, toFailure } from '../../contract/failure.ts';
import type { FailureCode } from '../../contract/failure-codes.ts';
import type { Home } from '../../system/home.ts';
import { saveConversation } from '../agents/conversation.ts';
import { fallBackOnCheckpoint, isWorkspaceLost } from '../checkpoints/promote.ts';
import { dropCheckpoints } from '../checkpoints/take.ts';
import { undoInterruptedCheck } from '../checks/check.ts';
import { warnOfChangedCompanions } from '../companions/inspect.ts';
import { updateWorkspace, type RunContext } from '../context/run-context.ts';
import { machineSecrets, type RecordDependencies } from '../delivery/record-work.ts';
import { saveFinalWork } from '../delivery/save-work.ts';
import { hasAgentStarted } from '../records/record.ts';
import { JOB_PREFIX, type Jobs } from '../runtime/jobs.ts';
import { recordMovedHead } from '../workspaces/claim.ts';
import { releaseWorkspace, type ReleaseDependencies } from '../workspaces/release.ts';
import { redoOnConnectionLoss } from './connection-loss.ts';

export interface SaveDependencies extends ReleaseDependencies, RecordDependencies {
  config: Config;
  home: Home;
  jobs: Pick<Jobs, 'join' | 'abort'>;
  /** The secrets that the worker knows. */
  secrets: () => string[];
}

/**
 * Records the work of a run whose processes have ended, and releases its workspace. `isRestarted`: an earlier worker
 * began to close this run.
 */
export async function saveAndRelease(
  dependencies: SaveDependencies,
  run: RunContext,
  { exits: { agent }, tokens }: Stopped,
  isRestarted: boolean,
) {
  const { config, jobs, secrets } = dependencies;
  const { state } = run;
  // The agent ran if the record or agentctl's exit file says so. A crash can lose either one.
  const hasAgentRun = hasAgentStarted(state.runRecord) || (agent !== undefined && agent.kind !== 'unstartable');
  const save = async (current: RunContext) => {
    if (isRestarted) await countRestart(current, config.maxCrashes, hasAgentRun);
    await (hasAgentRun ? saveAgentWork(dependencies, current, [...secrets(), ...tokens]) : recordMovedHead(current));
    await undoInterruptedCheck(dependencies, current);
    if (hasAgentRun && current.state.record.workspace?.state === 'ready') await warnOfChangedCompanions(current);
  };
  const isSaved = await runStage(jobs, run, hasAgentRun ? 'SNAPSHOT_FAILED' : 'CLEANUP_FAILED', save);
  // If the work was not saved, the workspace stays. On a full disk, the record may not even say that it holds work.
  if (isSaved) await runStage(jobs, run, 'CLEANUP_FAILED', (current) => releaseWorkspace(dependencies, current));
}

/** The workspace no longer exists, and the result has the run's last checkpoint in place of a snapshot. */
class OnlyCheckpointError extends Error {}

async function saveAgentWork(dependencies: SaveDependencies, run: RunContext, secrets: string[]): Promise<void> {
  const { state, report } = run;
  try {
    await saveFinalWork(dependencies, run, secrets);
  } catch (error) {
    run.signal.throwIfAborted();
    const hasCheckpoint = (await isWorkspaceLost(run)) && (await fallBackOnCheckpoint(dependencies, run));
    // A checkpoint is not the work of an agent that has finished, so that run must not complete.
    throw hasCheckpoint && report.values.state !== 'completed' ? new OnlyCheckpointError() : error;
  } finally {
    const session = report.values.agent?.session;
    if (session !== undefined && state.runRecord.sessionFolder !== undefined && !report.values.checkpoint)
      await saveConversation(dependencies, run, session, [...secrets, ...(await machineSecrets(run).catch(() => []))]);
  }
  await dropCheckpoints(dependencies.home, run);
}

/** Every new worker closes the runs that are left open. If that kills the worker, one of them must give up. */
async function countRestart(run: RunContext, maxCrashes: number, hasAgentRun: boolean): Promise<void> {
  await run.state.update((_, runRecord) => (runRecord.closeRestarts = (runRecord.closeRestarts ?? 0) + 1));
  if ((run.state.runRecord.closeRestarts ?? 0) < maxCrashes) return;
  if (hasAgentRun && !run.state.runRecord.saved) await updateWorkspace(run, { worked: true, isUnsaved: true });
  throw new LaunchFailure(
    'WORKER_FAILED',
    `Closing the run was interrupted ${maxCrashes} times, and is not tried again.`,
  );
}

/**
 * Runs one stage of closing, and returns whether it succeeded. An error fails a run that had succeeded. For any other
 * run it becomes a warning, so that it does not hide the original failure.
 */
async function runStage(
  jobs: Pick<Jobs, 'join'>,
  run: Pick<RunContext, 'state' | 'report' | 'signal' | 'reopen'>,
  defaultErrorCode: FailureCode,
  work: (run: RunContext) => Promise<void>,
): Promise<boolean> {
  const { state, report } = run;
  try {
    // A job of its own, so that a forced stop can end the stage without ending the closing.
    await jobs.join(JOB_PREFIX.closingStage(state.id), (signal) =>
      redoOnConnectionLoss(run.reopen({ signal }), (current) => work(current)),
    );
    return true;
  } catch (error) {
    run.signal.throwIfAborted();
    if (error instanceof OnlyCheckpointError) return false;
    const failure = toFailure(error, defaultErrorCode);
    const isGone = failure.code === 'PROCESS_LOST' || state.record.workspace?.state === 'removing';
    const note = isGone ? '' : ' The workspace stays.';
    if (report.values.state === 'completed') report.add({ state: 'failed', failure: { ...failure, step: 'snapshot' } });
    else report.warn([`${failure.code}: ${failure.message}${note}`, failure.hint].join(' ').trim());
    return false;
  }
}
