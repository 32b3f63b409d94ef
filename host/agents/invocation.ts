import type { ProcessSpec } from '../../agentctl/protocol.ts';
import { isPrompted, type AgentRequest } from '../../contract/agent.ts';
import { AGENT_PLACEHOLDER } from '../../contract/agent-definition.ts';
import type { Environment } from '../../system/home.ts';
import { filterEnvironment, matchesAny } from '../env/filter.ts';
import { handOver, takesServersOverAcp, toAcpServers } from '../mcp/hand-over.ts';
import type { Servers } from '../mcp/servers.ts';
import { asksPerson, speaksAcp, type Agent } from './catalogue.ts';
import type { ProxiedAccess } from './models/access.ts';
import { fullPrompt, pointerTo } from './prompt.ts';

export interface InvocationOptions {
  workspace: string;
  /** The checkout is a pull request that the request does not mark as trusted. */
  isUntrusted: boolean;
  /** The agent's git and `gh` get tokens from the broker. */
  hasLease: boolean;
  /** The names of the MCP servers that the checkout configures. */
  mcpServers?: string[];
  /** The MCP servers that the request names. */
  servers?: Servers;
  /** The id of the agent session to resume. */
  session: string | undefined;
  /** The tasks of earlier runs, to repeat in the prompt if their session cannot be resumed. */
  earlierTasks?: string[];
  /** See `briefingFor`. */
  briefing?: string[];
  /** A folder outside the workspace that the agent may read. */
  readFolder?: string;
  workerEnv: Environment;
  /** The request's variables, which take precedence over the agent's own. */
  requestEnv?: Environment;
  /** Present behind the launch proxy. Its variables replace those of the worker. */
  proxied?: Pick<ProxiedAccess, 'args' | 'env'>;
  /** Where the prompt will be saved if it is too long for an argument. */
  promptFile: string;
}

export interface Invocation extends Pick<ProcessSpec, 'argv' | 'env' | 'agent'> {
  /** The text to save in `promptFile`, to which an argument points the agent. */
  savedPrompt?: string;
}

/** Linux allows 128 KiB for one argument. A terminal's command line also holds the other arguments, and quoting. */
const MAX_PROMPT_ARGUMENT_BYTES = 100 * 1024;

/** How to start an agent for a request. `env` has only the variables to add to the launch's environment. */
export function invocationOf(agent: Agent, request: AgentRequest, options: InvocationOptions): Invocation {
  const { workspace, isUntrusted, session, earlierTasks, workerEnv, proxied, servers, requestEnv = {} } = options;
  // An agent's own sandbox would cut its commands off from the launch proxy.
  const { model, args = [], sandbox = !proxied, interactive } = request;
  const prompt =
    isPrompted(request) && request.prompt !== undefined
      ? fullPrompt(request.prompt, agent, earlierTasks, options.briefing)
      : undefined;
  const isAcp = speaksAcp(agent, request);
  const asks = !isAcp && asksPerson(agent, request);
  const ownEnv = proxied?.env ?? agentEnvironment(agent, workerEnv, isUntrusted);
  const mcp =
    servers && !(isAcp && takesServersOverAcp(agent.format))
      ? handOver(agent.format, servers, { ...ownEnv, ...requestEnv })
      : undefined;

  const headless = (isAcp ? agent.acp : asks ? agent.asking : undefined) ?? agent.headless;
  const template = (interactive ? agent.interactive : headless) ?? [];
  const takesPromptArgument = template.some((word) => word.includes('{{prompt}}'));
  const savedPrompt =
    takesPromptArgument && Buffer.byteLength(prompt ?? '') > MAX_PROMPT_ARGUMENT_BYTES ? prompt : undefined;
  const promptArgument = savedPrompt === undefined ? prompt : fullPrompt(pointerTo(options.promptFile), agent);
  const values: Environment = { workspace, prompt: promptArgument, model, session, folder: options.readFolder };
  const fill = (words: string[] = [], server?: string) =>
    words
      .filter((word) => prompt !== undefined || !word.includes('{{prompt}}'))
      .map((word) =>
        word.replace(AGENT_PLACEHOLDER, (_, name: string) => (name === 'server' ? server : values[name]) ?? ''),
      );
  const trustedArgs = [
    ...fill(agent.trusted),
    ...(options.mcpServers ?? []).flatMap((server) => fill(agent.mcpServer, server)),
  ];
  const sandboxArgs = (options.hasLease ? agent.managedSandbox : undefined) ?? agent.sandbox;
  // Over ACP, the model and the session are set through the protocol, not through arguments.
  const optionArgs = [
    ...fill(sandbox ? sandboxArgs : agent.noSandbox).map((word) => (asks ? withoutAutoAllow(word) : word)),
    ...(isUntrusted ? fill(agent.untrusted) : interactive || isAcp || asks ? [] : trustedArgs),
    ...fill(options.readFolder === undefined || isAcp ? [] : agent.readFolder),
    ...fill(model === undefined || isAcp ? [] : agent.model),
    ...(proxied?.args ?? []),
    ...(mcp?.args ?? []),
    ...args,
    ...fill(session === undefined || isAcp ? [] : agent.resume),
  ];
  const fullTemplate = template.includes('{{options}}') ? template : [...template, '{{options}}'];
  const argv = [
    ...agent.command,
    ...fullTemplate.flatMap((word) => (word === '{{options}}' ? optionArgs : fill([word]))),
  ];
  // Over ACP the secrets are in the environment too, because a remote agentctl masks only what it finds there.
  const unlessRequested = (added: Environment = {}) => filterEnvironment(added, (name) => !(name in requestEnv));
  const env = { ...unlessRequested(ownEnv), ...servers?.secrets, ...mcp?.env };

  if (interactive) return { argv, env, savedPrompt, agent: { kind: 'terminal' } };
  if (prompt === undefined) return { argv, env };
  const { format = 'text', permissions = 'all' } = { ...agent, ...request };
  if (isAcp || format === 'acp') {
    const permissionEnv = permissions === 'all' ? {} : unlessRequested(agent.askingEnv);
    const turn = { prompt, session, model, permissions, ...(servers && !mcp && { mcpServers: toAcpServers(servers) }) };
    return { argv, env: { ...env, ...permissionEnv }, agent: { kind: 'acp', ...turn } };
  }
  return {
    argv,
    env,
    savedPrompt,
    agent: { kind: 'headless', format, input: takesPromptArgument ? undefined : prompt, ...(asks && { asks }) },
  };
}

/** In its own sandbox, Claude Code runs commands without asking, unless its settings turn that off. */
function withoutAutoAllow(argument: string): string {
  return argument.replace(/(?<="sandbox"\s*:\s*\{)(?=\s*")/, '"autoAllowBashIfSandboxed":false,');
}

/** The variables that an agent gets in addition to the launch's, with its real keys. */
export function agentEnvironment(agent: Agent, workerEnv: Environment, isUntrusted: boolean): Environment {
  return { ...forwardedVariables(agent, workerEnv), ...agent.env, ...(isUntrusted && agent.untrustedEnv) };
}

function forwardedVariables({ keys = [], variables = [] }: Agent, env: Environment): Environment {
  return filterEnvironment(env, (name) => matchesAny([...keys, ...variables], name));
}
