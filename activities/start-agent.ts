import { startAgentProcess } from '../host/agents/process.ts';
import type { Host } from '../host/host.ts';
import type { Step } from '../host/lifecycle/perform.ts';
import { recordSetupChanges } from '../host/snapshots/setup-changes.ts';

/** Starts the agent under agentctl, so that it outlives the worker. */
export const startAgent = ({ config, env, snapshots }: Pick<Host, 'config' | 'env' | 'snapshots'>): Step => ({
  name: 'startAgent',
  defaultErrorCode: 'AGENT_START_FAILED',
  async work(run) {
    await recordSetupChanges(snapshots, run);
    await startAgentProcess({ config, env }, run);
    run.report.add({ state: 'running' });
  },
});
