import { startAgentProcess } from '../host/agents/process.ts';
import { openTurn } from '../host/agents/turn.ts';
import { beginLaterTurn } from '../host/checks/end-turn.ts';
import { clearRequiredFiles } from '../host/checks/required-files.ts';
import type { Host } from '../host/host.ts';
import type { Step } from '../host/lifecycle/perform.ts';
import { turnOf } from '../host/records/turns.ts';
import { recordSetupChanges } from '../host/snapshots/setup-changes.ts';

/** Starts a turn of the agent under agentctl, so that it outlives the worker. */
export const startAgent = ({ config, env, snapshots }: Pick<Host, 'config' | 'env' | 'snapshots'>): Step => ({
  name: 'startAgent',
  defaultErrorCode: 'AGENT_START_FAILED',
  async work(run) {
    if (turnOf(run.state.runRecord) > 1) await beginLaterTurn(run);
    else await recordSetupChanges(snapshots, run);
    await clearRequiredFiles(run);
    await startAgentProcess({ config, env }, openTurn(run));
    run.report.add({ state: 'running' });
  },
});
