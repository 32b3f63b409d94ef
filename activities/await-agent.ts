import { isChecked } from '../contract/request.ts';
import type { StepCall, StepReport } from '../contract/steps.ts';
import { awaitAgentProcess } from '../host/agents/process.ts';
import { openTurn } from '../host/agents/turn.ts';
import { takeCheckpoints } from '../host/checkpoints/periodic.ts';
import type { Host } from '../host/host.ts';
import { performStep, type Step } from '../host/lifecycle/perform.ts';
import { lastRun, requestOf } from '../host/records/record.ts';
import { prepareSnapshot } from '../host/snapshots/baseline.ts';
import { settleAll } from '../system/promises.ts';
import { reportOrThrow, withHeartbeat } from './activity.ts';

export interface TurnReport extends StepReport {
  /** Whether `runCheck` must follow. Only the host knows that, because the check may come from the repository. */
  isChecked?: true;
}

/**
 * Waits for the agent to exit, and takes checkpoints meanwhile. agentctl enforces the agent's deadline, so a worker's
 * restart does not move it.
 */
export function awaitAgent(host: Host) {
  const { records, snapshots, spareFiller } = host;
  const step: Step = {
    name: 'awaitAgent',
    defaultErrorCode: 'PROCESS_LOST',
    async work(run) {
      spareFiller.refill(run.state);
      const agentEnded = new AbortController();
      const exit = awaitAgentProcess(host, openTurn(run)).finally(() => {
        agentEnded.abort();
      });
      const saveWork = async () => {
        await prepareSnapshot(run, snapshots.open(run), agentEnded.signal);
        await takeCheckpoints(host, run, agentEnded.signal);
      };
      await settleAll([exit, saveWork()]);
    },
  };
  return ({ place: stepIndex }: StepCall): Promise<TurnReport> =>
    withHeartbeat(host, step.defaultErrorCode, async (caller) => {
      const report = reportOrThrow(await performStep(host, step, { ...caller, stepIndex }));
      const record = await records.require(caller.id);
      return { ...report, ...(isChecked(requestOf(record, lastRun(record))) && { isChecked: true }) };
    });
}
