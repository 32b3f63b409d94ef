import { expect, test } from '@jest/globals';
import type { AgentRequest } from '../../contract/agent.ts';
import { parseConfig } from '../../contract/config.ts';
import { parseRequest } from '../../contract/parse-request.ts';
import { resumedRequest } from '../../contract/resume.ts';
import { BUILT_IN } from '../../host/agents/built-in.ts';
import { catalogueOf, findAgent } from '../../host/agents/catalogue.ts';
import { invocationOf, type InvocationOptions } from '../../host/agents/invocation.ts';

function invoke(asked: AgentRequest, circumstances: Partial<InvocationOptions> = {}, agents = {}) {
  const plain = { workspace: '/w s', isUntrusted: false, session: undefined, workerEnv: {} };
  const agent = findAgent(parseConfig({ agents }, 'config'), asked);
  return invocationOf(agent, { prompt: 'Fix it', ...asked }, { ...plain, ...circumstances });
}

test.each(Object.keys(BUILT_IN))('%s is told to leave the tree uncommitted, and only Codex of its probes', (name) => {
  for (const interactive of [false, true]) {
    const told = JSON.stringify(invoke({ name, interactive }));
    expect(told).toMatch(/Fix it.*Work only in this folder.*git add, commit, stash, mv or rm.*left uncommitted/);
    expect(told.includes('EPERM')).toBe(name === 'codex');
  }
});

test('Cursor and Codex run in their sandboxes, unless the request says otherwise', () => {
  expect(invoke({ name: 'cursor', model: 'm', args: ['-x'] }, { session: 's' }).argv).toEqual([
    ...'cursor-agent --print --force --output-format stream-json --sandbox enabled --workspace'.split(' '),
    '/w s',
    ...'--model m -x --resume s --'.split(' '),
    expect.stringMatching(/^Fix it/),
  ]);
  expect(invoke({ name: 'codex' }).argv.slice(-4)).toEqual(['-s', 'workspace-write', '-C', '/w s']);
  expect(invoke({ name: 'codex', sandbox: false }).argv).toContain('danger-full-access');
});

test('a prompt and an argument stay as typed, whatever they look like', () => {
  const prompt = '--help $& {{workspace}} {{options}}';
  const { argv } = invoke({ name: 'cursor', prompt, args: ['{{prompt}}'] });
  expect([argv.at(-3), argv.at(-2), argv.at(-1)?.split('\n')[0]]).toEqual(['{{prompt}}', '--', prompt]);
});

test('the configuration moves a built-in agent, and defines others', () => {
  const agents = {
    claude: { command: '/opt/claude' },
    quick: { like: 'codex', command: ['codex', '-p', 'quick'] },
    mine: { command: 'mine', headless: ['--task={{prompt}}'], keys: ['MY_KEY'] },
  };
  expect(invoke({ name: 'claude' }, {}, agents).argv.slice(0, 2)).toEqual(['/opt/claude', '--print']);
  expect(invoke({ name: 'quick' }, {}, agents).argv.slice(0, 4)).toEqual(['codex', '-p', 'quick', 'exec']);
  expect(invoke({ name: 'mine' }, { workerEnv: { MY_KEY: 'k', CURSOR_API_KEY: 'c' } }, agents)).toEqual({
    argv: ['mine', expect.stringMatching(/^--task=Fix it/)],
    env: { MY_KEY: 'k' },
    agent: { kind: 'headless', format: 'text' },
  });
});

test.each([
  [{ mine: {} }, 'agents.mine.command is required'],
  [{ mine: { like: 'cladue' } }, 'agents.mine.like is no built-in agent'],
  [{ claude: { headless: ['{{promt}}'] } }, 'Did you mean "prompt"'],
])('the configuration %j is refused', (agents, message) => {
  expect(() => catalogueOf(parseConfig({ agents }, 'config'))).toThrow(message);
});

test.each([
  [{ name: 'claude' }, 'agent.prompt'],
  [{ name: 'claude', prompt: 'p', command: ['x'] }, 'agent'],
  [{ command: ['x'], prompt: 'p' }, 'agent.prompt'],
  [{ name: 'claude', prompt: 'p', model: '--help' }, 'agent.model'],
  [{ name: 'claude', prompt: 'p', acp: true }, 'agent.acp'],
  [{ name: 'claude', prompt: 'p', permissions: 'reads' }, 'agent.permissions'],
  [{ name: 'gemini', acp: true, interactive: true }, 'agent.interactive'],
])('the agent %j is refused, by its field', (agent, field) => {
  expect(() => invoke(parseRequest({ repo: '/r', agent }).agent)).toThrow(expect.objectContaining({ field }));
});

test("on a resume, another agent gets the task but none of the first one's settings", () => {
  const recorded = { repo: '/r', agent: { name: 'claude', prompt: 'First', model: 'big' } };
  const resumed = (agent: AgentRequest) => resumedRequest(recorded, { agent }).agent;
  expect(resumed({ prompt: 'Next' })).toEqual({ name: 'claude', prompt: 'Next', model: 'big' });
  expect(resumed({ name: 'codex' })).toEqual({ name: 'codex', prompt: 'First' });
  expect(resumed({ command: ['true'] })).toEqual({ command: ['true'] });
  const talked = { repo: '/r', agent: { name: 'gemini', prompt: 'First', acp: true, permissions: 'reads' as const } };
  expect(resumedRequest(talked, { agent: { interactive: true } }).agent.acp).toBeUndefined();
});

test('an interactive Codex joins no daemon', () => {
  expect(invoke({ name: 'codex', interactive: true }, { session: 's' }).argv.slice(0, 2)).toEqual([
    'codex',
    '--no-daemon',
  ]);
});

test("Claude Code's sandbox lets git out only with a lease, and not if the configuration sets the sandbox", () => {
  const settings = (hasLease: boolean, agents = {}) => invoke({ name: 'claude' }, { hasLease }, agents).argv.join(' ');
  const own = { claude: { sandbox: ['--settings=own.json'] } };
  expect([settings(true), settings(false), settings(true, own)].map((argv) => argv.includes('git push'))).toEqual([
    true,
    false,
    false,
  ]);
});
