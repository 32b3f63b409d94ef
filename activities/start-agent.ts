import { startAgentProcess } from '../host/agents/process.ts';
import type { Step } from '../host/lifecycle/perform.ts';
import { noteSetupChanges } from '../host/snapshots/baseline.ts';

/** Starts the agent under agentctl, where it outlives any worker. */
export const startAgent: Step = {
  name: 'startAgent',
  failsAs: 'AGENT_START_FAILED',
  async work(run) {
    await noteSetupChanges(run);
    await startAgentProcess(run);
    run.found({ state: 'running' });
  },
};
