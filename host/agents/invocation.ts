import type { ProcessSpec } from '../../agentctl/protocol.ts';
import { isPrompted, type AgentRequest } from '../../contract/agent.ts';
import { AGENT_PLACEHOLDER } from '../../contract/agent-definition.ts';
import type { Environment } from '../../system/home.ts';
import { filterEnvironment } from '../env/filter.ts';
import type { Agent } from './catalogue.ts';
import { fullPrompt } from './prompt.ts';

export interface InvocationOptions {
  workspace: string;
  /** The checkout is a stranger's, and nobody has vouched for it. */
  isUntrusted: boolean;
  /** The conversation to go on with. */
  session: string | undefined;
  /** What a conversation that is lost had been asked. */
  earlierTasks?: string[];
  workerEnv: Environment;
}

export type Invocation = Pick<ProcessSpec, 'argv' | 'env' | 'agent'>;

/** How to start an agent for a request. `env` is what it gets beyond the launch's own. */
export function invocationOf(agent: Agent, asked: AgentRequest, circumstances: InvocationOptions): Invocation {
  const { workspace, isUntrusted, session, earlierTasks, workerEnv } = circumstances;
  const { model, args = [], sandbox = true, interactive } = asked;
  const prompt =
    isPrompted(asked) && asked.prompt !== undefined ? fullPrompt(asked.prompt, agent, earlierTasks) : undefined;
  const isAcp = !interactive && (asked.acp === true || agent.format === 'acp');

  const values: Environment = { workspace, prompt, model, session };
  const fill = (words: string[] = []) =>
    words
      .filter((word) => prompt !== undefined || !word.includes('{{prompt}}'))
      .map((word) => word.replace(AGENT_PLACEHOLDER, (_, name: string) => values[name] ?? ''));
  // Over ACP, the model and the session are asked for in the conversation.
  const options = [
    ...fill(sandbox ? agent.sandbox : agent.noSandbox),
    ...fill(isUntrusted ? agent.untrusted : interactive || isAcp ? [] : agent.trusted),
    ...fill(model === undefined || isAcp ? [] : agent.model),
    ...args,
    ...fill(session === undefined || isAcp ? [] : agent.resume),
  ];
  const form = (interactive ? agent.interactive : isAcp ? (agent.acp ?? agent.headless) : agent.headless) ?? [];
  const whole = form.includes('{{options}}') ? form : [...form, '{{options}}'];
  const argv = [...agent.command, ...whole.flatMap((word) => (word === '{{options}}' ? options : fill([word])))];
  const env = { ...passedOn(agent, workerEnv), ...agent.env, ...(isUntrusted && agent.untrustedEnv) };

  if (interactive) return { argv, env, agent: { kind: 'terminal' } };
  if (prompt === undefined) return { argv, env };
  const { format = 'text', permissions = 'all' } = { ...agent, ...asked };
  if (isAcp || format === 'acp') {
    const asking = permissions === 'all' ? {} : agent.askingEnv;
    return { argv, env: { ...env, ...asking }, agent: { kind: 'acp', prompt, session, model, permissions } };
  }
  const input = form.some((word) => word.includes('{{prompt}}')) ? undefined : prompt;
  return { argv, env, agent: { kind: 'headless', format, input } };
}

function passedOn({ keys = [], variables = [] }: Agent, env: Environment): Environment {
  const isWanted = (name: string) =>
    [...keys, ...variables].some((it) => (it.endsWith('*') ? name.startsWith(it.slice(0, -1)) : name === it));
  return filterEnvironment(env, isWanted);
}
