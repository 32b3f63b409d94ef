import { invalidRequest } from './failure.ts';
import { isBlank, isMapping } from './parse.ts';
import type { LaunchRequest } from './request.ts';

export type AgentRequest = LaunchRequest['agent'];

export const AGENT_HINT =
  'Name one and give it a task, as `agent: { name, prompt }` or with --agent and --prompt; or give a command, as `agent: { command }` or after `--`.';

const NAMED_AGENT_FIELDS = ['args', 'sandbox'] as const;
const PROMPTED_AGENT_FIELDS = ['prompt', 'model', 'permissions', 'mcp', 'continue'] as const;

/** Whether Slipway sends this agent a prompt. A plain command is only started. */
export function isPrompted({ name, acp }: AgentRequest): boolean {
  return name !== undefined || acp === true;
}

/** Throws `INVALID_REQUEST` if the agent's fields do not fit together. */
export function checkAgent(agent: AgentRequest): void {
  const { command, name, prompt, acp, interactive } = agent;
  if ((command === undefined) === (name === undefined)) {
    throw invalidRequest('agent', `has ${command ? 'both a name and' : 'neither a name nor'} a command.`, AGENT_HINT);
  }
  const inapplicable = [
    ...(command ? NAMED_AGENT_FIELDS : []),
    ...(isPrompted(agent) ? [] : PROMPTED_AGENT_FIELDS),
  ].find((field) => agent[field] !== undefined);
  if (inapplicable) {
    const hint = 'Name the agent with --agent, or add --acp if the command speaks the Agent Client Protocol.';
    throw invalidRequest(`agent.${inapplicable}`, 'does not apply to a plain command.', hint);
  }
  if (acp && interactive) {
    throw invalidRequest('agent.interactive', 'needs a terminal, and an ACP agent has none.', 'Give only one of them.');
  }
  if (interactive && agent.permissions === 'ask')
    throw invalidRequest('agent.permissions', 'cannot be ask for an interactive agent, which asks in its terminal.');
  if (isPrompted(agent) && prompt === undefined && !interactive) {
    throw invalidRequest('agent.prompt', 'is required.', 'Give it with --prompt or --prompt-file.');
  }
}

/**
 * Merges the agent fields of `overrides` into `base`. If `overrides` selects another agent, that agent keeps the prompt
 * of `base`, but none of its other settings.
 */
export function overlayAgent(base: unknown, overrides: unknown): unknown {
  if (!isMapping(base) || !isMapping(overrides)) return overrides ?? base;
  const isSameAgent = isBlank(overrides.command) && (isBlank(overrides.name) || overrides.name === base.name);
  if (isSameAgent) {
    const leavesAcp = overrides.acp === false || overrides.interactive === true;
    const kept = Object.entries(base).filter(([field]) => !leavesAcp || (field !== 'acp' && field !== 'permissions'));
    return { ...Object.fromEntries(kept), ...overrides };
  }
  const takesPrompt = !isBlank(overrides.name) || overrides.acp === true;
  return takesPrompt && base.prompt !== undefined ? { prompt: base.prompt, ...overrides } : overrides;
}
