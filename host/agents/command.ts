import { quoted } from '../../contract/text.ts';
import { expectSuccess, startProcess } from '../runs/processes.ts';
import type { Run } from '../runs/run.ts';

const WORDING = {
  subject: 'The agent',
  failed: 'AGENT_FAILED',
  timedOut: 'AGENT_TIMEOUT',
  timeoutField: 'agent',
} as const;

export async function startAgentProcess(run: Run): Promise<void> {
  const { agent, timeouts } = run.request;
  const state = await startProcess(run, { name: 'agent', argv: agent.command, timeout: timeouts.agent });
  if (state.kind === 'running' || state.kind === 'exited') return;
  const subject = `The agent ${quoted(agent.command[0] ?? '')}`;
  expectSuccess(run, state, { ...WORDING, subject, failed: 'AGENT_START_FAILED' });
}

export async function awaitAgentProcess(run: Run): Promise<void> {
  expectSuccess(run, await run.supervisor.awaitExit({ name: 'agent' }), WORDING);
}
