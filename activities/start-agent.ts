import type { Delivery } from '../contract/messages.ts';
import type { StepCall, StepReport } from '../contract/steps.ts';
import { startAgentProcess } from '../host/agents/process.ts';
import { openTurn } from '../host/agents/turn.ts';
import { clearRequiredFiles } from '../host/checks/required-files.ts';
import type { Host } from '../host/host.ts';
import type { Step } from '../host/lifecycle/perform.ts';
import { turnOf } from '../host/records/turns.ts';
import { recordSetupChanges } from '../host/snapshots/setup-changes.ts';
import { beginLaterTurn, recordMessage } from '../host/steering/next-turn.ts';
import { stepActivity } from './activity.ts';

/** Starts a turn of the agent under agentctl, so that it outlives the worker. `message` is what was sent for this turn. */
export function startAgent(host: Host) {
  const { config, env, home, snapshots } = host;
  const step = (message: string | undefined): Step => ({
    name: 'startAgent',
    defaultErrorCode: 'AGENT_START_FAILED',
    async work(run) {
      if (turnOf(run.state.runRecord) > 1) await beginLaterTurn(host, run);
      else await recordSetupChanges(snapshots, run);
      if (message !== undefined) await recordMessage(run, message);
      await clearRequiredFiles(run);
      await startAgentProcess({ config, env, home }, openTurn(run));
      run.report.add({ state: 'running' });
    },
  });
  return (call: StepCall & Partial<Delivery>): Promise<StepReport> => stepActivity(host, step(call.message))(call);
}
