import { awaitAgentProcess } from '../host/agents/process.ts';
import type { Host } from '../host/host.ts';
import type { Step } from '../host/lifecycle/perform.ts';
import { prepareSnapshot } from '../host/snapshots/baseline.ts';
import { settleAll } from '../system/promises.ts';

/** Waits for the agent to exit. agentctl enforces the agent's deadline, so a worker's restart does not move it. */
export const awaitAgent = ({
  config,
  snapshots,
  spareFiller,
}: Pick<Host, 'config' | 'snapshots' | 'spareFiller'>): Step => ({
  name: 'awaitAgent',
  defaultErrorCode: 'PROCESS_LOST',
  async work(run) {
    spareFiller.refill(run.state);
    const agentEnded = new AbortController();
    const exit = awaitAgentProcess(config, run).finally(() => {
      agentEnded.abort();
    });
    await settleAll([exit, prepareSnapshot(run, snapshots.open(run), agentEnded.signal)]);
  },
});
