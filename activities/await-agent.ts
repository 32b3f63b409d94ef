import { awaitAgentProcess } from '../host/agents/process.ts';
import type { Step } from '../host/lifecycle/perform.ts';
import { prepareSnapshot } from '../host/snapshots/baseline.ts';
import { refillSpares } from '../host/spares/fill.ts';
import { allOf } from '../system/promises.ts';

/** Waits for the agent's exit. agentctl holds its deadline, so no restart moves it. */
export const awaitAgent: Step = {
  name: 'awaitAgent',
  failsAs: 'PROCESS_LOST',
  async work(run) {
    refillSpares(run);
    const ended = new AbortController();
    const exit = awaitAgentProcess(run).finally(() => {
      ended.abort();
    });
    await allOf([exit, prepareSnapshot(run, ended.signal)]);
  },
};
