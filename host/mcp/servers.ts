import type { Config } from '../../contract/config.ts';
import { invalidRequest, LaunchFailure } from '../../contract/failure.ts';
import { secretsOf, type McpServer } from '../../contract/mcp.ts';
import { isUntrusted, type RequestChanges } from '../../contract/request.ts';
import { spellingHintWithList } from '../../contract/spelling.ts';
import { quoted } from '../../contract/text.ts';
import type { Environment } from '../../system/home.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';

/** The servers that a request names, and the values of their secrets. */
export interface Servers {
  named: [name: string, server: McpServer][];
  secrets: Environment;
}

/** Refuses a server that the worker lacks, and one with secrets for an untrusted pull request. */
export function findServers({ mcp }: Pick<Config, 'mcp'>, request: RequestChanges): Servers['named'] {
  const configured = new Map(Object.entries(mcp));
  return [...new Set(request.agent?.mcp)].map((name) => {
    const server = configured.get(name);
    if (!server) {
      const spelling = configured.size > 0 ? `${spellingHintWithList(name, [...configured.keys()])} ` : '';
      const hint = `${spelling}A server goes under \`mcp\` in the worker's config.yaml, which it reads when it starts.`;
      throw invalidRequest('agent.mcp', `${quoted(name)} is not known to this worker.`, hint);
    }
    if (isUntrusted(request) && secretsOf(server).length > 0) {
      throw invalidRequest(
        'agent.mcp',
        `${name} needs a secret, which is not given to a pull request, because its code is untrusted.`,
        "Leave the server out, or pass --trusted (trusted: true) if you trust the pull request's code.",
      );
    }
    return [name, server];
  });
}

/** Undefined if the request names no server. Throws if a secret is not set. */
export function readServers({ config, env }: WorkerSettings, request: RequestChanges): Servers | undefined {
  const named = findServers(config, request);
  const secrets = named.flatMap(([name, server]) =>
    secretsOf(server).map((variable) => {
      if (env[variable]) return [variable, env[variable]] as const;
      throw new LaunchFailure(
        'AUTH_FAILED',
        `The secret ${variable} of the MCP server ${name} is not set for the worker.`,
        {
          hint: 'Set it, and restart the worker. `slipway up --restart` gives the embedded worker your environment.',
        },
      );
    }),
  );
  return named.length > 0 ? { named, secrets: Object.fromEntries(secrets) } : undefined;
}
