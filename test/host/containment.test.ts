// What a worker refuses because it could not enforce it, and what an agent gets in place of its keys.
import { describe, expect, test } from '@jest/globals';
import { parseConfig, type ConfigInput } from '../../contract/config.ts';
import { parseRequest } from '../../contract/parse-request.ts';
import { modelAccessFor } from '../../host/agents/model-access.ts';
import { requireContainment, withDefaultExecutor } from '../../host/lifecycle/containment.ts';
import { findBubblewrap, startFailure } from '../../host/sandbox/unavailable.ts';

const EXECUTORS: ConfigInput['executors'] = {
  box: { type: 'ssh', host: 'box' },
  open: { type: 'docker', image: 'i' },
  proxied: { type: 'docker', image: 'i', proxy: true },
  closed: { type: 'docker', image: 'i', proxy: true, network: 'none' },
  pods: { type: 'kubernetes', image: 'i', proxy: true },
  capped: { type: 'sandbox', egress: { allow: ['a.test'], ceiling: ['*.b.test'] } },
};
const requestOf = (fields: object) => parseRequest({ repo: '/repo', agent: { command: ['true'] }, ...fields });
const named = (name: string) => ({ executor: 'sandbox', agent: { name, prompt: 'Hello' } });

function refusalOf(fields: object, settings: ConfigInput = {}, env = {}): string | undefined {
  try {
    const config = parseConfig({ executors: EXECUTORS, ...settings }, 'config');
    requireContainment({ config, env }, withDefaultExecutor(config, requestOf(fields)));
    return undefined;
  } catch (error) {
    return `${error.code} ${error.message}`;
  }
}

describe('with `untrusted`', () => {
  const settings = { untrusted: 'sandbox' };
  const contribution = { sourceUrl: '/fork', headBranch: 'a', headSha: 'abcdef0' };

  test('only a pull request that is not trusted gets that executor by default', () => {
    const executorOf = (fields: object) => withDefaultExecutor(settings, requestOf(fields)).executor;
    const requests = [{ pr: 7 }, { contribution }, { pr: 7, executor: 'open' }, { pr: 7, trusted: true }, {}];
    expect(requests.map(executorOf)).toEqual(['sandbox', 'sandbox', 'open', undefined, undefined]);
    expect(withDefaultExecutor({}, requestOf({ pr: 7 })).executor).toBeUndefined();
  });

  test.each(['local', 'worktree', 'box'])('%s is refused for it', (executor) => {
    expect(refusalOf({ pr: 7, executor }, settings)).toMatch(/^INVALID_REQUEST executor: /);
    expect([refusalOf({ pr: 7, executor, trusted: true }, settings), refusalOf({ pr: 7, executor })]).toEqual([
      undefined,
      undefined,
    ]);
  });
});

const network = { allow: ['a.test'] };
const prices = { m: { input: 1, output: '2.5' as unknown as number } };
test.each<[object, ConfigInput, RegExp | undefined]>([
  ...['local', 'box', 'open', 'proxied', 'pods'].map(
    (executor) => [{ executor, network }, {}, /network: cannot be/] as never,
  ),
  [{ network: { allow: [] } }, {}, /network: cannot be/],
  [{ executor: 'closed', network }, {}, undefined],
  [{ executor: 'capped', network: { allow: ['a.test', 'x.b.test'], setup: ['*.x.b.test'] } }, {}, undefined],
  [{ executor: 'capped', network: { setup: ['b.test'] } }, {}, /network.setup: "b.test" is outside/],
  [{ executor: 'capped', network: { allow: ['a.test:22'] } }, {}, /network.allow: "a.test:22" is outside/],
  [{ executor: 'sandbox', network: { allow: ['https://a.test'] } }, {}, /network.allow.0: must be a host/],
  [{ executor: 'open', budget: { tokens: 5 } }, {}, /budget: cannot be enforced/],
  [{ executor: 'pods', budget: { tokens: '5', usd: '0.5' } }, { prices }, undefined],
  [{ executor: 'sandbox', budget: { usd: 1 } }, {}, /budget.usd: needs `prices`/],
  [{ executor: 'sandbox', budget: { tokens: 6 } }, { budget: { tokens: 5 } }, /budget.tokens: is over .* 5/],
  [{ executor: 'sandbox', budget: { tokens: 0 } }, {}, /budget.tokens: must be more than zero/],
  [{ executor: 'sandbox', budget: { tokens: 5 }, secrets: ['OPENAI_API_KEY'] }, {}, /secrets: cannot have/],
  [
    { ...named('keyless'), budget: { tokens: 5 } },
    { agents: { keyless: { command: 'a' } } },
    /budget: cannot be enforced for/,
  ],
  [
    { executor: 'sandbox', budget: { tokens: 5 }, agent: { command: ['a'], acp: true, prompt: 'Go', mcp: ['search'] } },
    { mcp: { search: { command: ['a'], secrets: ['OPENAI_API_KEY'] } } },
    /agent.mcp: cannot have/,
  ],
  [{ pr: 7, setupSecrets: ['A'] }, {}, /setupSecrets: are not given to a pull request/],
  [{ pr: 7, access: 'read' }, {}, /access: is not given to a pull request/],
  [{ pr: 7, access: 'write', trusted: true }, {}, /access: cannot be write/],
  [{}, { untrusted: 'box' }, /^INVALID_CONFIG .*untrusted must name/],
  [{}, { untrusted: 'local' }, /^INVALID_CONFIG .*untrusted must name/],
  [{}, { budget: { usd: 1 } }, /^INVALID_CONFIG .*needs `prices`/],
  [{}, { executors: { a: { type: 'docker', image: 'i', proxy: true, egress: {} } } }, /^INVALID_CONFIG .*a.egress/],
  // A profile that was named `sandbox` before there was a built-in one keeps its meaning.
  [{ executor: 'sandbox', network }, { executors: { sandbox: { type: 'ssh', host: 'a' } } }, /network: cannot be/],
])('the request %j, with the configuration %j, gives %s', (fields, settings, expected) => {
  expect(refusalOf(fields, settings)).toEqual(expected && expect.stringMatching(expected));
});

test.each<[object, object, RegExp]>([
  [named('cursor'), { CURSOR_API_KEY: 'k' }, /no setting for another address/],
  [named('claude'), {}, /a saved login cannot be used/],
  [named('copilot'), { COPILOT_GITHUB_TOKEN: 'k' }, /the service that COPILOT_GITHUB_TOKEN logs in to/],
  [named('copilot'), { COPILOT_PROVIDER_API_KEY: 'k' }, /COPILOT_PROVIDER_BASE_URL is not set/],
  [named('gemini'), { GOOGLE_API_KEY: 'k', GOOGLE_GENAI_USE_VERTEXAI: 'true' }, /Vertex AI/],
  [named('claude'), { ANTHROPIC_API_KEY: 'k', ANTHROPIC_BASE_URL: 'gateway' }, /not an http or https URL/],
  [named('opencode'), { OPENAI_API_KEY: 'k', OPENCODE_CONFIG_CONTENT: '{"a": sk-1' }, /settings cannot be read\.$/],
  [
    { ...named('claude'), env: { ANTHROPIC_BASE_URL: 'http://a.test' } },
    { ANTHROPIC_API_KEY: 'k' },
    /env: cannot have/,
  ],
  [{ ...named('claude'), secrets: ['ANTHROPIC_API_KEY'] }, { ANTHROPIC_API_KEY: 'k' }, /secrets: cannot have/],
])('behind the proxy, %j is refused on a worker with %j', (fields, env, expected) => {
  expect(refusalOf(fields, {}, env)).toMatch(expected);
});

describe('behind the proxy', () => {
  const own = {
    options: { baseURL: 'https://own.test/v1', apiKey: 'real-literal', headers: { a: 'real-header' } },
    models: { m: { headers: { a: 'real-header' } } },
  };
  const env = {
    ...Object.fromEntries(
      ['ANTHROPIC_API_KEY', 'CLAUDE_CODE_OAUTH_TOKEN', 'CODEX_API_KEY', 'OPENAI_API_KEY', 'GOOGLE_API_KEY', 'MY_KEY']
        .concat('COPILOT_GITHUB_TOKEN', 'COPILOT_PROVIDER_API_KEY', 'COPILOT_PROVIDER_OTHER_SECRET')
        .map((name) => [name, `real-${name}`]),
    ),
    COPILOT_PROVIDER_BASE_URL: 'https://copilot.test/v1',
    COPILOT_PROVIDER_HEADERS: 'Authorization: real-header',
    MY_URL: 'https://mine.test',
    OPENCODE_CONFIG_CONTENT: JSON.stringify({ provider: { own } }),
  };
  const codexWith = (...settings: string[]) => ({
    like: 'codex',
    command: ['codex', ...['model_provider=a', ...settings].flatMap((setting) => ['-c', setting])],
  });
  const agents = {
    mine: { command: 'mine', keys: ['MY_KEY'], urlVariables: { MY_KEY: 'MY_URL' } },
    routed: { like: 'claude', env: { ANTHROPIC_BASE_URL: 'https://routed.test' } },
    azure: codexWith(
      'model_providers.b={base_url="https://b.test"}',
      `model_providers.a={base_url='https://azure.test'}`,
    ),
    bare: codexWith('model_providers.a.base_url=https://bare.test'),
    unreadable: codexWith(),
    leaking: { like: 'claude', command: ['claude', '--key=real-ANTHROPIC_API_KEY'] },
  };
  const accessOf = (name: string, seed = 'run') =>
    modelAccessFor({ config: parseConfig({ agents }, 'config'), env }, requestOf(named(name)), {
      proxyUrl: 'http://p',
      seed,
    });

  test.each([
    ['claude', ['https://api.anthropic.com']],
    ['codex', ['https://api.openai.com/v1']],
    ['gemini', ['https://generativelanguage.googleapis.com']],
    ['copilot', ['https://copilot.test/v1']],
    ['opencode', ['https://api.anthropic.com', 'https://api.openai.com/v1', 'https://own.test/v1']],
    ['mine', ['https://mine.test']],
    ['routed', ['https://routed.test']],
    ['azure', ['https://azure.test']],
    ['bare', ['https://bare.test']],
  ])('%s gets no secret, and its calls go to %j', (name, upstreams) => {
    const { routes, ...forAgent } = accessOf(name);
    expect(routes.map(({ upstream }) => upstream)).toEqual(upstreams);
    expect(JSON.stringify(forAgent)).not.toContain('real-');
    for (const { name: route, keys } of routes) {
      expect(JSON.stringify(forAgent)).toContain(`http://p/${route}`);
      expect(JSON.stringify(forAgent)).toContain(keys[0]?.placeholder);
    }
  });

  test('a key is never sent to a guessed address, nor left in a command', () => {
    expect(() => accessOf('unreadable')).toThrow('is not an http or https URL');
    expect(() => accessOf('leaking')).toThrow('hold a key');
  });

  test('placeholders are the same within a run, and differ between runs', () => {
    const [first, again, other] = ['a', 'a', 'b'].map((seed) => accessOf('claude', seed).env.ANTHROPIC_API_KEY);
    expect([first === again, first === other]).toEqual([true, false]);
  });
});

test('a host that cannot have a sandbox is told the cure', () => {
  expect(() => findBubblewrap(process.env, 'darwin')).toThrow('it needs Linux');
  expect(() => findBubblewrap({ PATH: '/absent' }, 'linux')).toThrow("not on the worker's PATH");
  expect(startFailure('bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted\n')).toMatchObject({
    code: 'SANDBOX_UNAVAILABLE',
    hint: expect.stringContaining('apparmor_parser'),
  });
});
