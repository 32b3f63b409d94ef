import type { AgentRequest } from '../../contract/agent.ts';
import type { AgentDefinition } from '../../contract/agent-definition.ts';
import { invalidConfig, type Config } from '../../contract/config.ts';
import { invalidRequest, LaunchFailure } from '../../contract/failure.ts';
import { spellingHint, spellingHintWithList } from '../../contract/spelling.ts';
import { quoted } from '../../contract/text.ts';
import { takesServers } from '../mcp/hand-over.ts';
import { BUILT_IN } from './built-in.ts';

export type Agent = Omit<AgentDefinition, 'command'> & { command: string[] };

/** Every agent that a request can name on this worker. */
export function catalogueOf({ agents }: Config, source = 'config'): Map<string, Agent> {
  const builtIn = new Map(Object.entries(BUILT_IN));
  const entries = Object.entries({ ...BUILT_IN, ...agents }).map(([name, definition]) => {
    const base = builtIn.get(definition.like ?? name);
    if (definition.like !== undefined && !base) {
      throw invalidConfig(
        source,
        `agents.${name}.like is no built-in agent.`,
        spellingHint(definition.like, [...builtIn.keys()]),
      );
    }
    const inherited = {
      ...base,
      ...(definition.sandbox && { managedSandbox: undefined }),
      ...(definition.headless && { asking: undefined }),
    };
    const { command, ...rest } = { ...inherited, ...definition, env: { ...base?.env, ...definition.env } };
    if (command === undefined) throw invalidConfig(source, `agents.${name}.command is required.`);
    return [name, { ...rest, command: [command].flat() }] as const;
  });
  return new Map(entries);
}

/** The patterns of the variables that hold or redirect the key of any agent on this worker, or that Slipway sets for one. */
export function agentVariablesOf(config: Config): string[] {
  const patterns = [...catalogueOf(config).values()].flatMap((agent) => [
    ...(agent.keys ?? []),
    ...(agent.variables ?? []),
    ...Object.values(agent.urlVariables ?? {}),
    ...Object.keys({ ...agent.env, ...agent.untrustedEnv, ...agent.askingEnv }),
  ]);
  return [...new Set(patterns)];
}

/**
 * Returns the agent that a request names, and throws if that agent does not support the requested options. A plain
 * `command` is treated as an agent with no other settings.
 */
export function findAgent(config: Config, request: AgentRequest) {
  const { name, command = [], acp, interactive, model, permissions, mcp = [] } = request;
  if (name === undefined) return { command, acp: [] } satisfies Agent as Agent;
  const catalogue = catalogueOf(config);
  const agent = catalogue.get(name);
  if (!agent) {
    throw invalidRequest(
      'agent.name',
      `${quoted(name)} is not known to this worker.`,
      spellingHintWithList(name, [...catalogue.keys()]),
    );
  }
  const isAcp = speaksAcp(agent, request);
  const unsupported = (field: string, problem: string) =>
    invalidRequest(
      `agent.${field}`,
      `${name} ${problem}.`,
      "Leave it out, or see `agents` in the worker's configuration.",
    );
  if (interactive && !agent.interactive) throw unsupported('interactive', 'has no interactive form');
  if (acp && !agent.acp && agent.format !== 'acp') throw unsupported('acp', 'does not speak ACP by itself');
  if (model !== undefined && !agent.model && !isAcp) throw unsupported('model', 'has no way to choose a model');
  if (permissions !== undefined && !isAcp && !(agent.asking && (permissions === 'ask' || permissions === 'all')))
    throw unsupported(
      'permissions',
      `asks for permissions only over ACP${agent.format === 'claude' ? ', or for `ask` with the `asking` arguments of its definition' : ''}`,
    );
  if (mcp.length > 0 && !isAcp && !takesServers(agent.format))
    throw unsupported('mcp', 'can be given MCP servers only over ACP');
  return agent;
}

/** An agent that has no other way to take MCP servers runs over ACP if the request has some, unless it rules that out. */
export function speaksAcp(agent: Agent, { acp, interactive, mcp = [] }: AgentRequest): boolean {
  const needsAcp = mcp.length > 0 && agent.acp !== undefined && !takesServers(agent.format);
  return !interactive && (agent.format === 'acp' || (acp ?? needsAcp));
}

/** Whether the agent's requests for permission wait for a person. */
export function asksPerson(agent: Agent, request: AgentRequest): boolean {
  const canAsk = speaksAcp(agent, request) || (agent.asking !== undefined && !request.interactive);
  return canAsk && (request.permissions ?? agent.permissions) === 'ask';
}

export function notInstalled(name: string, { command: [program = ''], install }: Agent): LaunchFailure {
  const instruction = install === undefined ? 'Install it' : `Install it with \`${install}\``;
  return new LaunchFailure('AGENT_START_FAILED', `${name} is not installed: ${quoted(program)} was not found.`, {
    hint: `${instruction} where the launch runs, or set agents.${name}.command in the worker's configuration.`,
  });
}
