import { invalidRequest } from './failure.ts';
import { isBlank, isMapping } from './parse.ts';
import type { LaunchRequest } from './request.ts';

export type AgentRequest = LaunchRequest['agent'];

export const AGENT_HINT =
  'Name one and give it a task, as `agent: { name, prompt }` or with --agent and --prompt; or give a command, as `agent: { command }` or after `--`.';

const FOR_A_NAME = ['args', 'sandbox'] as const;
const FOR_A_CONVERSATION = ['prompt', 'model', 'permissions', 'continue'] as const;

/** Whether Slipway gives this agent a prompt, and not only starts it. */
export function isPrompted({ name, acp }: AgentRequest): boolean {
  return name !== undefined || acp === true;
}

/** The rules between an agent's fields. */
export function checkAgent(agent: AgentRequest): void {
  const { command, name, prompt, acp, interactive } = agent;
  if ((command === undefined) === (name === undefined)) {
    throw invalidRequest('agent', `has ${command ? 'both a name and' : 'neither a name nor'} a command.`, AGENT_HINT);
  }
  const unused = [...(command ? FOR_A_NAME : []), ...(isPrompted(agent) ? [] : FOR_A_CONVERSATION)].find(
    (field) => agent[field] !== undefined,
  );
  if (unused) {
    const hint = 'Name the agent with --agent, or add --acp if the command speaks the Agent Client Protocol.';
    throw invalidRequest(`agent.${unused}`, 'means nothing to a command.', hint);
  }
  if (acp && interactive) {
    throw invalidRequest('agent.interactive', 'needs a terminal, and an ACP agent has none.', 'Give only one of them.');
  }
  if (isPrompted(agent) && prompt === undefined && !interactive) {
    throw invalidRequest('agent.prompt', 'is required.', 'Give it with --prompt or --prompt-file.');
  }
}

/** `over` on top of `under`. Another agent takes over the task, but none of the first one's settings. */
export function overlayAgent(under: unknown, over: unknown): unknown {
  if (!isMapping(under) || !isMapping(over)) return over ?? under;
  const isSame = isBlank(over.command) && (isBlank(over.name) || over.name === under.name);
  if (isSame) {
    const leavesAcp = over.acp === false || over.interactive === true;
    const kept = Object.entries(under).filter(([field]) => !leavesAcp || (field !== 'acp' && field !== 'permissions'));
    return { ...Object.fromEntries(kept), ...over };
  }
  const takesPrompt = !isBlank(over.name) || over.acp === true;
  return takesPrompt && under.prompt !== undefined ? { prompt: under.prompt, ...over } : over;
}
