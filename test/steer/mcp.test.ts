import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { parseConfig } from '../../contract/config.ts';
import { acpAgent } from '../support/programs.ts';
import { useInProcessSite } from '../support/site.ts';

const SECRET = 'the-key-of-the-tracker';
const mcp = {
  tracker: { command: ['tracker', '--stdio'], env: { MODE: 'a' }, secrets: ['TRACKER'] },
  open: { command: ['open'] },
};
const echo = {
  format: 'claude' as const,
  command: ['sh', '-c', 'echo "$@ $TRACKER"; echo \'{"type":"result"}\'', 'echo'],
};
const site = useInProcessSite({
  env: { TRACKER: SECRET },
  config: () => ({
    mcp,
    agents: {
      echo,
      opener: { format: 'opencode', command: ['sh', '-c', 'echo "is $OPENCODE_CONFIG_CONTENT"'] },
      text: { command: 'cat' },
    },
  }),
});

test("a server's secret reaches only the agent, and is in no argument, log or record", async () => {
  const print = 'echo "script $TRACKER"';
  const agent = { name: 'echo', prompt: 'Go', mcp: ['tracker'] };
  const { id } = await site.run({ repo: site.remote().path, agent, setup: print, check: { script: print } });
  const server = { type: 'stdio', command: 'tracker', args: ['--stdio'], env: { MODE: 'a', TRACKER: '${TRACKER}' } };
  const args = `--mcp-config=${JSON.stringify({ mcpServers: { tracker: server } })} --allowedTools=mcp__tracker`;
  expect(await site.log(id)).toBe(`script \n${args} ***\nscript \n`);
  expect(readFileSync(site.home.record(id), 'utf8')).not.toContain(SECRET);
});

test("over ACP a server's tools are allowed, and a command that is named like one is not", async () => {
  const agent = { ...acpAgent('other', 'execute'), permissions: 'reads' as const, prompt: 'Go', mcp: ['tracker'] };
  const result = await site.run({ repo: site.remote().path, agent, env: { TITLE: 'tracker_search' } });
  expect(result.agent?.message).toContain('allow_once reject_once');
  expect(await site.log(result.id)).toContain('"env":[{"name":"MODE","value":"a"},{"name":"TRACKER","value":"***"}]');
});

test("OpenCode's servers are added to the request's own configuration", async () => {
  const [agent, env] = [{ name: 'opener', prompt: 'Go', mcp: ['open'] }, { OPENCODE_CONFIG_CONTENT: '{"model":"m"}' }];
  const { id } = await site.run({ repo: site.remote().path, agent, env });
  expect(await site.log(id)).toContain('{"model":"m","mcp":{"open":{"type":"local","command":["open"]');
});

test.each([
  [{ agent: { name: 'echo', mcp: ['traker'] } }, 'tracker'],
  [{ agent: { name: 'text', mcp: ['open'] } }, 'only over ACP'],
  [{ agent: { name: 'echo', mcp: ['open', 'tracker'] }, pr: 7 }, 'tracker needs a secret'],
])('%j is refused', async ({ agent, ...others }, text) => {
  const { failure } = await site.run({ repo: site.remote().path, ...others, agent: { ...agent, prompt: 'Go' } });
  expect([failure?.field, `${failure?.message} ${failure?.hint}`]).toEqual([
    'agent.mcp',
    expect.stringContaining(text),
  ]);
});

test.each([{}, { url: 'http://example.com/mcp' }, { command: ['a'], tokenEnv: 'A' }])('%j is no server', (server) => {
  expect(() => parseConfig({ mcp: { server } }, 'config')).toThrow('mcp.server');
});
