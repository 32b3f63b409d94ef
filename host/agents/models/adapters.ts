// Most agents take the address of their model's API from a variable. These need more.
import stripJsonComments from 'strip-json-comments';
import type { Format } from '../../../contract/agent-definition.ts';
import { isMapping } from '../../../contract/parse.ts';
import type { Environment } from '../../../system/home.ts';
import type { RouteTable } from './route-table.ts';

/** One of the agent's keys, and what the agent gets in its place. */
export interface ProxiedKey {
  variable: string;
  url: string;
  placeholder: string;
}

export interface AdapterInput {
  keys: ProxiedKey[];
  /** The worker's environment, with the definition's `env`. */
  env: Environment;
  table: RouteTable;
}

export interface Adaptation {
  args?: string[];
  env?: Environment;
  /** Files to create in the agent's HOME, unless they exist. */
  homeFiles?: Record<string, string>;
}

export interface Adapter {
  /** Why the agent cannot go through the proxy with this environment. */
  obstacle?: (env: Environment) => string | undefined;
  /** The API's address, if the definition's command sets it in the agent's own way. It is empty if it is unreadable. */
  upstream?: (command: string[]) => string | undefined;
  adapt?: (input: AdapterInput) => Adaptation;
}

/** OpenCode's own providers, by the variable of their key, and what their base URL ends in. */
const OPENCODE_PROVIDERS: Record<string, [name: string, version: string] | undefined> = {
  ANTHROPIC_API_KEY: ['anthropic', '/v1'],
  OPENAI_API_KEY: ['openai', ''],
  GEMINI_API_KEY: ['google', '/v1beta'],
  OPENCODE_API_KEY: ['opencode', ''],
  OPENROUTER_API_KEY: ['openrouter', ''],
};

export const ADAPTERS: Partial<Record<Format, Adapter>> = {
  codex: {
    upstream: codexUpstream,
    adapt({ keys: [key] }) {
      const provider = `{name="slipway",base_url="${key?.url ?? ''}",wire_api="responses",env_key="${key?.variable ?? ''}"}`;
      const settings = ['model_provider="slipway"', `model_providers.slipway=${provider}`, 'web_search="disabled"'];
      return { args: settings.flatMap((setting) => ['-c', setting]) };
    },
  },
  gemini: {
    obstacle: ({ GOOGLE_GENAI_USE_VERTEXAI: vertex }) =>
      vertex === 'true' ? 'it is set to use Vertex AI, whose login the proxy cannot add' : undefined,
    // With another address than Google's, Gemini CLI must be told how to log in, and only in the user's settings.
    adapt: ({ keys: [key] }) => ({
      env: { GEMINI_API_KEY: key?.placeholder, GOOGLE_API_KEY: undefined },
      homeFiles: {
        '.gemini/settings.json': JSON.stringify({ security: { auth: { selectedType: 'gemini-api-key' } } }),
      },
    }),
  },
  opencode: { adapt: adaptOpenCode },
  cursor: { obstacle: () => "it talks to its maker's own service, which has no setting for another address" },
};

/** Reads the `-c` settings, whose values are TOML or bare text. */
function codexUpstream(command: string[]): string | undefined {
  const lastValue = (key: string) => {
    const pattern = new RegExp(String.raw`(?:^|^-c|^--config=)${key}\s*=\s*["']?([^"'\s,}]+)`);
    return command.flatMap((word) => pattern.exec(word)?.[1] ?? []).at(-1);
  };
  const provider = lastValue('model_provider') ?? 'openai';
  if (provider === 'openai') return lastValue('openai_base_url');
  const name = provider.replace(/\W/g, '\\$&');
  return lastValue(String.raw`model_providers\.${name}(?:\.|\s*=.*\b)base_url`) ?? '';
}

/** Rewrites OPENCODE_CONFIG_CONTENT, so that each provider that has a key uses the proxy. */
function adaptOpenCode({ keys, env, table }: AdapterInput): Adaptation {
  const fieldsOf = (value: unknown) => (isMapping(value) ? value : {});
  const fill = (value: unknown) =>
    typeof value === 'string' ? value.replace(/\{env:(\w+)\}/g, (_, name: string) => env[name]?.trim() ?? '') : '';
  const config = fieldsOf(JSON.parse(stripJsonComments(env.OPENCODE_CONFIG_CONTENT || '{}', { trailingCommas: true })));
  const providers = { ...fieldsOf(config.provider) };
  const builtIn = new Map(
    keys.flatMap((key) => {
      const [name, version] = OPENCODE_PROVIDERS[key.variable] ?? [];
      return name === undefined ? [] : [[name, { ...key, version }] as const];
    }),
  );
  for (const name of new Set([...Object.keys(providers), ...builtIn.keys()])) {
    const provider = fieldsOf(providers[name]);
    const options = fieldsOf(provider.options);
    const known = builtIn.get(name);
    const [upstream, key] = [fill(options.baseURL), fill(options.apiKey) || (known && env[known.variable]?.trim())];
    const route =
      upstream && key ? table.add(upstream, key) : known && { ...known, url: known.url + (known.version ?? '') };
    providers[name] = {
      ...provider,
      options: { ...options, baseURL: route?.url, apiKey: route?.placeholder },
    };
  }
  // Headers, of a provider, a model or an MCP server, may hold further secrets.
  const withoutHeaders = (name: string, value: unknown) => (name === 'headers' ? undefined : value);
  return { env: { OPENCODE_CONFIG_CONTENT: JSON.stringify({ ...config, provider: providers }, withoutHeaders) } };
}
