import { awaitAgentProcess } from '../host/agents/command.ts';
import type { Step } from '../host/runs/perform.ts';

/** Waits for the agent's exit. agentctl holds its deadline, so no restart moves it. */
export const awaitAgent: Step = { name: 'awaitAgent', failsAs: 'PROCESS_LOST', work: awaitAgentProcess };
