import type { AgentDefinition } from '../../../contract/agent-definition.ts';
import { invalidRequest } from '../../../contract/failure.ts';
import type { ModelRoute } from '../../../proxy/protocol.ts';
import type { Environment } from '../../../system/home.ts';
import { filterEnvironment, secretsIn } from '../../env/filter.ts';
import { ADAPTERS, type Adaptation, type ProxiedKey } from './adapters.ts';
import { PROVIDERS } from './providers.ts';
import { createRouteTable } from './route-table.ts';

/** How an agent reaches its model through the launch proxy. */
export interface ProxiedAccess extends Required<Adaptation> {
  /** For the proxy, with the real keys. */
  routes: ModelRoute[];
  /** The variables that hold a key or an API's address. A request may not set them. */
  reserved: string[];
}

export interface AccessOptions {
  name: string;
  /** The variables that the agent would get without the proxy. */
  agentEnv: Environment;
  workerEnv: Environment;
  proxyUrl: string;
  /** Makes the placeholders differ from run to run. */
  seed: string;
}

type Agent = Pick<AgentDefinition, 'keys' | 'urlVariables' | 'format' | 'env'> & { command: string[] };

/** Replaces the agent's keys with placeholders, and its APIs with the proxy. Throws if that cannot be done. */
export function proxiedAccess(
  agent: Agent,
  { name, agentEnv, workerEnv, proxyUrl, seed }: AccessOptions,
): ProxiedAccess {
  const refuse = (reason: string, hint = 'Use another agent, or an executor without the proxy.') =>
    invalidRequest('agent.name', `${name} cannot go through the launch proxy: ${reason}.`, hint);
  const adapter = ADAPTERS[agent.format ?? 'text'] ?? {};
  const env = { ...workerEnv, ...agent.env };
  const obstacle = adapter.obstacle?.(env);
  if (obstacle !== undefined) throw refuse(obstacle);

  const table = createRouteTable(proxyUrl, seed);
  const variables = [...new Set([...(agent.keys ?? []), ...Object.keys(agentEnv).filter((it) => PROVIDERS[it])])];
  const urlVariableOf = (variable: string) => agent.urlVariables?.[variable] ?? PROVIDERS[variable]?.urlVariable;
  const keys: ProxiedKey[] = [];
  const replacements: Environment = {};
  for (const variable of variables) {
    const [key, urlVariable] = [env[variable]?.trim(), urlVariableOf(variable)];
    if (!key || urlVariable === undefined) continue;
    const upstream = adapter.upstream?.(agent.command) ?? (env[urlVariable] || PROVIDERS[variable]?.defaultUrl);
    if (upstream === undefined) throw refuse(`${urlVariable} is not set`, `Set it for the worker, beside ${variable}.`);
    const { url, placeholder } = table.add(upstream, key);
    keys.push({ variable, url, placeholder });
    Object.assign(replacements, { [variable]: placeholder, [urlVariable]: url });
  }

  let adaptation;
  try {
    adaptation = adapter.adapt?.({ keys, env, table });
  } catch {
    // The parser's message would quote the settings, which may hold a key.
    throw refuse('its settings cannot be read', "Check the worker's variables for it.");
  }
  if (table.routes.length === 0 && variables.length > 0) throw refuse(...whyNoRoute(variables, env, urlVariableOf));
  if (table.routes.some(({ upstream }) => !isHttpUrl(upstream)))
    throw refuse("the address of its model's API is not an http or https URL", 'Check its variables and its command.');

  const realKeys = table.routes.flatMap((route) => route.keys.map(({ key }) => key));
  const secrets = [...secretsIn(agentEnv), ...realKeys.flatMap((key) => secretsIn({ API_KEY: key }))];
  const hasSecret = (text = '') => secrets.some((secret) => text.includes(secret));
  const isPassed = (variable: string, value: string) =>
    !variables.includes(variable) && !variable.includes('HEADER') && !hasSecret(value);
  const proxiedEnv = { ...filterEnvironment(agentEnv, isPassed), ...replacements, ...adaptation?.env };
  if ([...Object.values(proxiedEnv), ...agent.command].some(hasSecret))
    throw refuse('its command or its settings hold a key', 'Have the agent read the key from one of its `keys`.');
  return {
    routes: table.routes,
    args: adaptation?.args ?? [],
    env: proxiedEnv,
    homeFiles: adaptation?.homeFiles ?? {},
    reserved: [
      ...variables,
      ...variables.flatMap((it) => urlVariableOf(it) ?? []),
      ...Object.keys(adaptation?.env ?? {}),
    ],
  };
}

function whyNoRoute(
  variables: string[],
  env: Environment,
  urlVariableOf: (variable: string) => string | undefined,
): [reason: string, hint: string] {
  const usable = variables.filter((variable) => urlVariableOf(variable) !== undefined);
  const unusable = variables.find((variable) => env[variable]);
  const hint =
    usable.length > 0
      ? `Set ${usable.join(' or ')} for the worker.`
      : "In the agent's definition, name the variable with its API's address under `urlVariables`.";
  return unusable === undefined
    ? ['the worker has no API key for it, and a saved login cannot be used', hint]
    : [`the proxy does not know the service that ${unusable} logs in to`, hint];
}

function isHttpUrl(url: string): boolean {
  return /^https?:\/\//.test(url) && URL.canParse(url);
}
