// Each agent takes MCP servers in a form of its own. An argument only names a secret, and the agent reads the value
// from its environment.
import stripJsonComments from 'strip-json-comments';
import type { AcpMcpServer } from '../../agentctl/protocol.ts';
import type { Format } from '../../contract/agent-definition.ts';
import type { McpServer } from '../../contract/mcp.ts';
import { isMapping } from '../../contract/parse.ts';
import type { Environment } from '../../system/home.ts';
import type { Servers } from './servers.ts';

interface HandOver {
  args?: string[];
  env?: Environment;
}

type Named = Servers['named'];
/** Returns what stands for a secret's value. */
type Refer = (variable: string) => string;

const dollarBraces: Refer = (variable) => `\${${variable}}`;

/** Each of these also allows the servers' tools, unless the agent's headless arguments allow every tool. */
const WAYS: Partial<Record<Format, (named: Named, env: Environment) => HandOver>> = {
  claude: (named) => ({
    args: [
      `--mcp-config=${JSON.stringify({ mcpServers: mapServers(named, (server) => commonForm(server, dollarBraces)) })}`,
      ...named.map(([name]) => `--allowedTools=mcp__${name}`),
    ],
  }),
  copilot(named) {
    const mcpServers = mapServers(named, (server) => ({ ...commonForm(server, dollarBraces), tools: ['*'] }));
    const allowed = named.map(([name]) => `--allow-tool=${name}`);
    return { args: [`--additional-mcp-config=${JSON.stringify({ mcpServers })}`, ...allowed] };
  },
  codex: (named) => ({
    args: named.flatMap(([name, { command: argv = [], env = {}, secrets = [], url, tokenEnv }]) => {
      const [command, ...args] = argv;
      const fields = url ? { url, bearer_token_env_var: tokenEnv } : { command, args, env, env_vars: secrets };
      return ['-c', `mcp_servers.${name}=${toToml({ ...fields, default_tools_approval_mode: 'approve' })}`];
    }),
  }),
  opencode(named, env) {
    const refer: Refer = (variable) => `{env:${variable}}`;
    const added = mapServers(named, (server) =>
      server.url === undefined
        ? { type: 'local', command: server.command, environment: variablesOf(server, refer) }
        : { type: 'remote', url: server.url, headers: headersOf(server, refer), oauth: false },
    );
    const text = stripJsonComments(env.OPENCODE_CONFIG_CONTENT || '{}', { trailingCommas: true });
    const config = JSON.parse(text) as Record<string, unknown>;
    const mcp = { ...(isMapping(config.mcp) ? config.mcp : {}), ...added };
    return { env: { OPENCODE_CONFIG_CONTENT: JSON.stringify({ ...config, mcp }) } };
  },
};

/** Whether an agent with this format can be given servers without ACP. */
export function takesServers(format: Format = 'text'): boolean {
  return format in WAYS;
}

/** Whether an agent that runs over ACP gets its servers through the protocol. Copilot CLI ignores a `command` there. */
export function takesServersOverAcp(format: Format | undefined): boolean {
  return format !== 'copilot';
}

/** The arguments and variables that give an agent the servers. `env` holds the agent's own variables. */
export function handOver(format: Format | undefined, { named }: Servers, env: Environment): HandOver | undefined {
  return WAYS[format ?? 'text']?.(named, env);
}

/** The protocol has no references to variables, so the values go to the agent on its stdin. */
export function toAcpServers({ named, secrets }: Servers): AcpMcpServer[] {
  const valueOf: Refer = (variable) => secrets[variable] ?? '';
  const toList = (values: Record<string, string>) => Object.entries(values).map(([name, value]) => ({ name, value }));
  return named.map(([name, server]) => {
    const { url, command: [command = '', ...args] = [] } = server;
    return url === undefined
      ? { name, command, args, env: toList(variablesOf(server, valueOf)) }
      : { name, type: 'http', url, headers: toList(headersOf(server, valueOf)) };
  });
}

function commonForm(server: McpServer, refer: Refer) {
  const { url, command: [command, ...args] = [] } = server;
  return url === undefined
    ? { type: 'stdio', command, args, env: variablesOf(server, refer) }
    : { type: 'http', url, headers: headersOf(server, refer) };
}

function variablesOf({ env, secrets = [] }: McpServer, refer: Refer): Record<string, string> {
  return { ...env, ...Object.fromEntries(secrets.map((variable) => [variable, refer(variable)])) };
}

function headersOf({ tokenEnv }: McpServer, refer: Refer): Record<string, string> {
  return tokenEnv === undefined ? {} : { Authorization: `Bearer ${refer(tokenEnv)}` };
}

function mapServers(named: Named, convert: (server: McpServer) => object) {
  return Object.fromEntries(named.map(([name, server]) => [name, convert(server)]));
}

/** An inline table. JSON's strings, and lists of them, are valid TOML. */
function toToml(value: unknown): string {
  if (!isMapping(value)) return JSON.stringify(value);
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return `{${fields.map(([key, field]) => `${key}=${toToml(field)}`).join(',')}}`;
}
