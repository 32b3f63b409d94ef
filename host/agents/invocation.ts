import type { ProcessSpec } from '../../agentctl/protocol.ts';
import { isPrompted, type AgentRequest } from '../../contract/agent.ts';
import { AGENT_PLACEHOLDER } from '../../contract/agent-definition.ts';
import type { Environment } from '../../system/home.ts';
import { filterEnvironment } from '../env/filter.ts';
import type { Agent } from './catalogue.ts';
import { fullPrompt } from './prompt.ts';

export interface InvocationOptions {
  workspace: string;
  /** The checkout is a pull request that the request does not mark as trusted. */
  isUntrusted: boolean;
  /** The id of the agent session to resume. */
  session: string | undefined;
  /** The tasks of earlier runs, to repeat in the prompt if their session cannot be resumed. */
  earlierTasks?: string[];
  workerEnv: Environment;
}

export type Invocation = Pick<ProcessSpec, 'argv' | 'env' | 'agent'>;

/** How to start an agent for a request. `env` has only the variables to add to the launch's environment. */
export function invocationOf(agent: Agent, request: AgentRequest, options: InvocationOptions): Invocation {
  const { workspace, isUntrusted, session, earlierTasks, workerEnv } = options;
  const { model, args = [], sandbox = true, interactive } = request;
  const prompt =
    isPrompted(request) && request.prompt !== undefined ? fullPrompt(request.prompt, agent, earlierTasks) : undefined;
  const isAcp = !interactive && (request.acp === true || agent.format === 'acp');

  const values: Environment = { workspace, prompt, model, session };
  const fill = (words: string[] = []) =>
    words
      .filter((word) => prompt !== undefined || !word.includes('{{prompt}}'))
      .map((word) => word.replace(AGENT_PLACEHOLDER, (_, name: string) => values[name] ?? ''));
  // Over ACP, the model and the session are set through the protocol, not through arguments.
  const optionArgs = [
    ...fill(sandbox ? agent.sandbox : agent.noSandbox),
    ...fill(isUntrusted ? agent.untrusted : interactive || isAcp ? [] : agent.trusted),
    ...fill(model === undefined || isAcp ? [] : agent.model),
    ...args,
    ...fill(session === undefined || isAcp ? [] : agent.resume),
  ];
  const template = (interactive ? agent.interactive : isAcp ? (agent.acp ?? agent.headless) : agent.headless) ?? [];
  const fullTemplate = template.includes('{{options}}') ? template : [...template, '{{options}}'];
  const argv = [
    ...agent.command,
    ...fullTemplate.flatMap((word) => (word === '{{options}}' ? optionArgs : fill([word]))),
  ];
  const env = { ...forwardedVariables(agent, workerEnv), ...agent.env, ...(isUntrusted && agent.untrustedEnv) };

  if (interactive) return { argv, env, agent: { kind: 'terminal' } };
  if (prompt === undefined) return { argv, env };
  const { format = 'text', permissions = 'all' } = { ...agent, ...request };
  if (isAcp || format === 'acp') {
    const permissionEnv = permissions === 'all' ? {} : agent.askingEnv;
    return { argv, env: { ...env, ...permissionEnv }, agent: { kind: 'acp', prompt, session, model, permissions } };
  }
  const input = template.some((word) => word.includes('{{prompt}}')) ? undefined : prompt;
  return { argv, env, agent: { kind: 'headless', format, input } };
}

function forwardedVariables({ keys = [], variables = [] }: Agent, env: Environment): Environment {
  const isWanted = (name: string) =>
    [...keys, ...variables].some((pattern) =>
      pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern,
    );
  return filterEnvironment(env, isWanted);
}
