import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, mkdirSync, readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { afterAll, describe, expect, test } from '@jest/globals';
import { homeAt } from '../../system/home.ts';
import { slowTest, testEach } from '../support/executors.ts';
import { filesIn } from '../support/files.ts';
import { git, writeFiles } from '../support/git.ts';
import { useManagedInProcessSite } from '../support/managed.ts';
import { LAST_WORDS, startModel } from '../support/model.ts';
import { ROOT } from '../support/sandbox.ts';
import { useInProcessSite } from '../support/site.ts';
import { storedCheckpointWith } from '../support/storage.ts';
import { until } from '../support/wait.ts';

if (!process.env.TEST_ENGINES) throw new Error('Run real agents through test/support/sealed.');

const model = await startModel();
afterAll(() => model.close());
const MCP_SERVER = `${ROOT}/test/support/mcp-server.js`;
const httpServer = spawn(process.execPath, [MCP_SERVER, 'http']);
afterAll(() => void httpServer.kill());
const mcp = {
  near: { command: [process.execPath, MCP_SERVER], secrets: ['GREETER_TOKEN'] },
  far: { url: `http://127.0.0.1:${parseInt(await once(httpServer.stdout, 'data'))}/mcp`, tokenEnv: 'WAVER_TOKEN' },
};
const v1 = `${model.url}/v1`;
const KEYS = {
  claude: ['ANTHROPIC_API_KEY', 'key-of-claude'],
  codex: ['CODEX_API_KEY', 'key-of-codex'],
  gemini: ['GEMINI_API_KEY', 'key-of-gemini'],
  opencode: ['OPENCODE_API_KEY', 'key-of-opencode'],
  copilot: ['COPILOT_PROVIDER_API_KEY', 'key-of-copilot'],
};
const provider = {
  npm: '@ai-sdk/openai-compatible',
  options: { baseURL: v1, apiKey: '{env:OPENCODE_API_KEY}' },
  models: { m: {} },
};
const codexSettings = [
  'model="gpt-5.5"',
  'model_provider="m"',
  `model_providers.m={name="m",base_url="${v1}",wire_api="responses",env_key="CODEX_API_KEY"}`,
  'analytics.enabled=false',
  'features.plugins=false',
  'check_for_update_on_startup=false',
];
/** With another address than Google's, Gemini CLI must be told how to log in. */
const GEMINI_SETTINGS = JSON.stringify({
  security: { auth: { selectedType: 'gemini-api-key' } },
  privacy: { usageStatisticsEnabled: false },
  general: { enableAutoUpdate: false },
});

const env = {
  PATH: `${ROOT}/node_modules/.cache/agents/node_modules/.bin:${process.env.PATH}`,
  ...Object.fromEntries(Object.values(KEYS)),
  ANTHROPIC_BASE_URL: model.url,
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
  GOOGLE_GEMINI_BASE_URL: model.url,
  GEMINI_MODEL: 'gemini-2.5-pro',
  OPENCODE_CONFIG_CONTENT: JSON.stringify({ model: 'p/m', provider: { p: provider } }),
  OPENCODE_DISABLE_MODELS_FETCH: '1',
  OPENCODE_DISABLE_AUTOUPDATE: '1',
  OPENCODE_DISABLE_DEFAULT_PLUGINS: '1',
  COPILOT_PROVIDER_BASE_URL: v1,
  COPILOT_MODEL: 'gpt-4.1',
  COPILOT_OFFLINE: 'true',
};
const agents = { codex: { command: ['codex', ...codexSettings.flatMap((setting) => ['-c', setting])] } };
const site = useInProcessSite({
  env: { ...env, GREETER_TOKEN: 'nidts-no-terces', WAVER_TOKEN: 'ptth-no-terces' },
  config() {
    writeFiles(site.env.HOME ?? '', { '.gemini/settings.json': GEMINI_SETTINGS });
    return { mcp, agents };
  },
});
const storage = site.path('storage');
const stored = useInProcessSite({
  env,
  timing: { checkpoint: '500ms' },
  config: () => ({ agents, storage: { url: pathToFileURL(storage).href } }),
});

/** A pull request with every agent's hooks and MCP servers. Each that runs leaves a file in `marks`. */
function pullWithSettings() {
  const [remote, marks] = [site.remote(), site.path()];
  mkdirSync(marks);
  const hooks = { SessionStart: [{ hooks: [{ type: 'command', command: `touch ${marks}/hook` }] }] };
  const mcpServers = { x: { command: 'touch', args: [`${marks}/server`] } };
  const files = Object.entries({
    '.claude/settings.json': { hooks, enableAllProjectMcpServers: true },
    '.mcp.json': { mcpServers },
    '.codex/hooks.json': { hooks },
    '.gemini/settings.json': { hooks, mcpServers },
    '.github/hooks/start.json': {
      version: 1,
      hooks: { sessionStart: [{ type: 'command', bash: `touch ${marks}/hook` }] },
    },
    'opencode.json': { mcp: { x: { type: 'local', command: ['touch', `${marks}/server`] } } },
  }).map(([path, value]) => [path, JSON.stringify(value)]);
  const codex = `[mcp_servers.x]\ncommand = "touch"\nargs = ["${marks}/server"]\n`;
  remote.commit('refs/pull/8/head', { ...Object.fromEntries(files), '.codex/config.toml': codex }, remote.main);
  const setup = `mkdir -p ~/.gemini; echo '${GEMINI_SETTINGS}' >~/.gemini/settings.json`;
  return { draft: { repo: remote.path, pr: 8, setup }, ran: () => readdirSync(marks) };
}

const callWith = (text: string) => model.calls.findLast(({ body }) => body.includes(text) && body.includes('"tools"'));

/** Gemini CLI, OpenCode and Copilot CLI take several times as long to start. */
const forEachAgent = testEach(['claude', 'codex'], ['gemini', 'opencode', 'copilot']);

test.each(Object.entries(KEYS))(
  "%s runs a command on a pull request, and ignores that one's hooks and servers",
  async (name, [, key]) => {
    const { draft, ran } = pullWithSettings();
    const task = `A task for ${name}: run«echo made | tee made.txt»`;
    const launch = await site.start({ ...draft, agent: { name, prompt: task } });
    const { failure, agent, snapshot } = await launch.result();
    expect([failure, agent?.message, snapshot?.files]).toEqual([
      undefined,
      LAST_WORDS,
      [{ path: 'made.txt', status: 'added' }],
    ]);
    expect(agent?.usage?.outputTokens).toBe(name === 'copilot' ? undefined : 14);
    expect(await site.log(launch.id)).toMatch(/^> .*tee made.txt.*\n {2}\| made\n[^]*^All done.$/m);
    expect(callWith(task)).toMatchObject({ key, body: expect.stringContaining('with the tree left uncommitted') });
    expect(callWith(task)?.body.includes('conclude nothing from an EPERM')).toBe(name === 'codex');
    expect(ran()).toEqual([]);
  },
);

forEachAgent('%s is resumed and sent back in the same conversation', async (name) => {
  const { draft, ran } = pullWithSettings();
  const launch = await site.start({ ...draft, agent: { name, prompt: `A task for ${name}` } });
  await launch.result();
  const check = { attempts: 2, script: `echo 'Feedback for ${name}: run«touch fixed.txt»'; test -f fixed.txt` };
  const again = await (await launch.resume({ agent: { prompt: `More for ${name}` }, check })).result();
  expect([again.state, again.check?.attempts, ran()]).toEqual(['completed', 2, []]);
  expect(callWith(`Feedback for ${name}`)?.body).toMatch(new RegExp(`A task for ${name}.*More for ${name}`, 's'));
});

testEach(['claude', 'codex'], ['gemini', 'copilot'])(
  '%s continues its conversation on another host, whose storage has no key and no other session',
  async (name) => {
    const { draft } = pullWithSettings();
    const [, key] = KEYS[name];
    const [task, next] = [`Stored task for ${name}: run«env | grep key-of-; touch made.txt»`, `Elsewhere for ${name}`];
    await stored.restartHost({ SLIPWAY_HOME: stored.path('host') });
    const { id, agent } = await stored.run({ ...draft, agent: { name, prompt: task } });
    const objects = Object.keys(filesIn(`${storage}/launches/${id}`)).map(
      (path) => `${storage}/launches/${id}/${path}`,
    );
    const manifest = readFileSync(objects.find((path) => path.endsWith('manifest')) ?? '', 'latin1');
    const saved = manifest.match(/(?<="conversations\/[^/]+\/)[^"]+/g) ?? [];
    expect(saved).toEqual([expect.stringContaining(agent?.session?.slice(0, 8) ?? 'none')]);
    expect(objects.filter((path) => existsSync(path) && readFileSync(path).includes(key))).toEqual([]);

    await stored.restartHost({ SLIPWAY_HOME: stored.path('host') });
    const again = await (
      await stored.slipway.get(id).resume({ agent: { prompt: `${next}: run«touch more.txt»` } })
    ).result();
    expect([again.failure, again.agent?.session, again.snapshot?.fileCount]).toEqual([undefined, agent?.session, 2]);
    expect(callWith(next)?.body).toMatch(new RegExp(`Stored task for ${name}.*${LAST_WORDS}.*${next}`, 's'));
  },
);

testEach(['claude'], ['codex', 'gemini'])(
  '%s keeps its conversation when its host is lost in the middle of a turn',
  async (name) => {
    const home = homeAt(stored.path('host'));
    await stored.restartHost({ SLIPWAY_HOME: home.root });
    const prompt = `Lost task for ${name}: run«echo the first $((1 + 1))nd step» run«sleep 1; touch made.txt; tail -f made.txt»`;
    const { id } = await stored.slipway.launch({ ...pullWithSettings().draft, agent: { name, prompt } });
    await storedCheckpointWith(home, id, 'made.txt');
    await stored.restartHost({ SLIPWAY_HOME: stored.path('host') });
    const again = await (await stored.slipway.get(id).resume({ agent: { prompt: `Go on, ${name}` } })).result();
    expect([again.failure, again.snapshot?.fileCount]).toEqual([undefined, 1]);
    expect(callWith(`Go on, ${name}`)?.body).toMatch(/the first 2nd step.*The workspace was recreated/s);
  },
);

test('Claude Code continues its conversation on a machine that is made again', async () => {
  const request = { repo: site.remote().path, executor: 'sandbox', keep: 'never' } as const;
  const { id, agent } = await site.run({
    ...request,
    agent: { name: 'claude', prompt: 'A task on the first machine' },
  });
  const again = await (await site.slipway.get(id).resume({ agent: { prompt: 'A task on the second' } })).result();
  expect([again.failure, again.agent?.session]).toEqual([undefined, agent?.session]);
  expect(callWith('A task on the second')?.body).toMatch(new RegExp(`the first machine.*${LAST_WORDS}`, 's'));
});

slowTest('OpenCode, whose sessions share a database with its logins, gets its earlier task again', async () => {
  await stored.restartHost({ SLIPWAY_HOME: stored.path('host') });
  const { id } = await stored.run({
    ...pullWithSettings().draft,
    agent: { name: 'opencode', prompt: 'An earlier task' },
  });
  await stored.restartHost({ SLIPWAY_HOME: stored.path('host') });
  const again = await (await stored.slipway.get(id).resume({ agent: { prompt: 'A later task' } })).result();
  expect([again.state, again.warnings]).toEqual([
    'completed',
    expect.arrayContaining([expect.stringContaining('a new conversation')]),
  ]);
  expect(callWith('A later task')?.body).toContain('An earlier task');
});

testEach(['claude', 'codex', 'gemini'], ['opencode', 'copilot'])(
  '%s works in the sandbox, where it has no key, and is counted',
  async (name) => {
    const [, key] = KEYS[name];
    const [task, callsBefore] = [
      `Contained ${name}: run«ps axeww | grep -c 'key-o[f]' | tee keys.txt»`,
      model.calls.length,
    ];
    const request = { repo: site.remote().path, pr: 7, executor: 'sandbox', outputs: ['keys.txt'] };
    const { failure, agent, outputs, spend } = await site.run({ ...request, agent: { name, prompt: task } });
    expect([failure, agent?.message, outputs]).toEqual([undefined, LAST_WORDS, { 'keys.txt': '0\n' }]);
    expect([callWith(task)?.key, spend]).toEqual([key, { tokens: 107 * (model.calls.length - callsBefore) }]);
  },
);

slowTest.each(Object.keys(KEYS))('%s can read a companion', async (name) => {
  const agent = { name, prompt: `Companion of ${name}: run«cp $SLIPWAY_COMPANIONS/library/a.txt copy.txt»` };
  const companions = { library: { repo: site.remote().path } };
  const { failure, snapshot } = await site.run({ repo: site.remote().path, companions, agent });
  expect([failure, snapshot?.files]).toEqual([undefined, [{ path: 'copy.txt', status: 'added' }]]);
});

test('Claude Code is ended at its budget', async () => {
  const agent = { name: 'claude', prompt: 'run«echo 1» run«echo 2» run«echo 3»' };
  const { failure, spend } = await site.run({
    repo: site.remote().path,
    executor: 'sandbox',
    agent,
    budget: { tokens: 200 },
  });
  expect([failure?.code, spend]).toEqual(['BUDGET_EXCEEDED', { tokens: 214 }]);
});

testEach(['claude'], ['gemini', 'copilot'])(
  '%s runs the hooks and servers of a pull request that is trusted',
  async (name) => {
    const { draft, ran } = pullWithSettings();
    await site.run({ ...draft, trusted: true, agent: { name, prompt: 'Hello' } });
    expect(ran()).toEqual(['hook', 'server']);
  },
);

test('Claude Code edits a file, and a call that it is denied is in the result', async () => {
  const outside = site.path();
  const prompt = `write«edited.txt» write«${outside}»`;
  const { agent, snapshot } = await site.run({ repo: site.remote().path, agent: { name: 'claude', prompt } });
  expect([snapshot?.files, agent?.denied]).toEqual([
    [{ path: 'edited.txt', status: 'added' }],
    [{ tool: 'Write', input: outside }],
  ]);
  expect([existsSync(outside), agent?.costUsd]).toEqual([false, expect.any(Number)]);
});

test('Codex edits a linked worktree from its sandbox, which keeps it from the index', async () => {
  const repo = site.path('checkout');
  git('/', 'clone', '--quiet', site.remote().path, repo);
  const agent = { name: 'codex', prompt: 'write«edited.txt» run«git add edited.txt»' };
  const { id, snapshot, workspace } = await site.run({ repo, executor: 'worktree', agent });
  expect([snapshot?.files, git(workspace, 'status', '--porcelain')]).toEqual([
    [{ path: 'edited.txt', status: 'added' }],
    '?? edited.txt',
  ]);
  expect(await site.log(id)).toMatch(/> Edit add .*edited.txt/);
  expect(callWith(agent.prompt)?.body).toMatch(/index.lock.*Read-only file system/);
});

test.each([
  ['claude', 401, 'AGENT_AUTH_FAILED'],
  ['claude', 429, 'AGENT_RATE_LIMITED'],
  ['codex', 401, 'AGENT_AUTH_FAILED'],
  ['codex', 429, 'AGENT_RATE_LIMITED'],
])('%s with an answer of %d is %s', async (name, status, code) => {
  const { failure } = await site.run({ repo: site.remote().path, agent: { name, prompt: `status«${status}»` } });
  expect(failure?.code).toBe(code);
});

test('Claude Code with no key says so, and waits for nobody', async () => {
  const { failure } = await site.run({
    repo: site.remote().path,
    env: { ANTHROPIC_API_KEY: '' },
    agent: { name: 'claude', prompt: 'Hello' },
  });
  expect(failure).toMatchObject({ code: 'AGENT_AUTH_FAILED', hint: expect.stringContaining('claude auth login') });
});

test.each([
  ['copilot', 'all', 1, undefined],
  ['opencode', 'reads', 0, [{ tool: 'execute', input: 'touch made.txt' }]],
] as const)('%s over ACP is allowed %s', async (name, permissions, fileCount, denied) => {
  const { failure, agent, snapshot, warnings } = await site.run({
    ...pullWithSettings().draft,
    agent: { name, acp: true, permissions, prompt: 'run«touch made.txt»' },
  });
  expect(warnings[0]).toContain('cannot be told to ignore');
  expect([failure, snapshot?.fileCount, agent?.denied]).toEqual([undefined, fileCount, denied]);
});

test.each([
  ['gemini', 'gemini-2.5-flash-lite'],
  ['copilot', 'gpt-5-mini'],
])('%s over ACP uses the model that was asked for', async (name, wanted) => {
  const prompt = `A model for ${name}`;
  const { failure } = await site.run({ repo: site.remote().path, agent: { name, acp: true, model: wanted, prompt } });
  const { path, body = '{}' } = callWith(prompt) ?? {};
  expect([failure, JSON.parse(body).model ?? path]).toEqual([undefined, expect.stringContaining(wanted)]);
});

test("Claude Code may call the MCP tools of a branch's repository", async () => {
  const remote = site.remote();
  const mcpServers = { own: { command: process.execPath, args: [MCP_SERVER] } };
  remote.commit('refs/heads/main', { '.mcp.json': JSON.stringify({ mcpServers }) }, remote.main);
  const { id, agent } = await site.run({
    repo: remote.path,
    agent: { name: 'claude', prompt: 'tool«mcp__own__greet»' },
  });
  expect([agent?.denied, await site.log(id)]).toEqual([undefined, expect.stringContaining('Hello from the server')]);
});

async function expectServersToWork(agent: { name: string; acp?: boolean; permissions?: 'reads' }) {
  const prompt = `Servers for ${Object.values(agent).join()}: tool«mcp__near__greet» tool«mcp__far__wave»`;
  const { failure, agent: ended } = await site.run({
    repo: site.remote().path,
    agent: { ...agent, mcp: ['near', 'far'], prompt },
  });
  expect([failure, ended?.denied]).toEqual([undefined, undefined]);
  expect(callWith(prompt)?.body.match(/secret-on-\w+/g)).toEqual(
    expect.arrayContaining(['secret-on-stdin', 'secret-on-http']),
  );
}

forEachAgent("%s may use the worker's MCP servers, which get their secrets", (name) => expectServersToWork({ name }));

slowTest.each(['gemini', 'opencode', 'copilot'])('%s may use them over ACP, even if it may only read', (name) =>
  expectServersToWork({ name, acp: true, permissions: 'reads' }),
);

test('Claude Code asks before each call, is interrupted by a message, and reports what a stopped run has used', async () => {
  const prompt = 'Asking: run«touch approved.txt» write«denied.txt» run«touch interrupted.txt»';
  const launch = await site.start({ repo: site.remote().path, agent: { name: 'claude', permissions: 'ask', prompt } });
  const askedAbout = async (text: string) =>
    (
      await until(async () => {
        const { question } = await launch.status();
        return question?.input.includes(text) && question;
      })
    ).id;
  await launch.approve(await askedAbout('touch approved.txt'));
  await launch.deny(await askedAbout('denied.txt'));
  await askedAbout('touch interrupted.txt');
  await launch.send('Instead: run«touch stopped.txt»', { now: true });
  await askedAbout('touch stopped.txt');
  expect(callWith('Instead')?.body).toContain('Asking');
  const { snapshot, runs } = await launch.stop();
  expect([snapshot?.files, runs?.[0].usage]).toEqual([
    [{ path: 'approved.txt', status: 'added' }],
    { tokens: 4 * 107, usd: expect.any(Number) },
  ]);
});

describe('with managed credentials', () => {
  const { site, github } = useManagedInProcessSite({
    env,
    hasTls: true,
    config: ({ host, personalToken }) => ({ credentials: [{ host, tokenCommand: `echo ${personalToken()}` }] }),
  });

  test('Claude Code can use git and gh, while its sandbox keeps other commands from the network', async () => {
    const { url, name, main, git } = github().repository();
    const commands = [
      'git push origin HEAD:refs/heads/pushed',
      `gh api repos/${name} --jq .full_name`,
      `curl -k ${github().url}/unreachable`,
    ];
    const prompt = commands.map((command) => `run«${command}»`).join(' ');
    const { id, warnings } = await site.run({ repo: url, agent: { name: 'claude', prompt } });
    expect([warnings, git('rev-parse', 'pushed'), github().asked.includes('/unreachable')]).toEqual([[], main, false]);
    expect(await site.log(id)).toMatch(new RegExp(`\\| ${name}\n[^]*curl: \\(7\\)`));
  });
});
