import { writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { ACROSS_MACHINES, describeOn, testOn } from '../support/executors.ts';
import { useInProcessSite, useSite } from '../support/site.ts';

const SETTINGS = {
  env: { MODEL_KEY: 'the-model-key', MODEL_URL: 'https://model.test' },
  config: () => ({
    agents: {
      // It runs $SCRIPT, with Claude Code's arguments behind it.
      scripted: {
        like: 'claude',
        command: ['sh', '-c', 'eval "$SCRIPT"', 'sh'],
        keys: ['MODEL_KEY'],
        urlVariables: { MODEL_KEY: 'MODEL_URL' },
        unguarded: ['fork.txt'],
      },
      cursor: { command: 'absent-cursor' },
    },
  }),
};
const site = useInProcessSite(SETTINGS);
/** For the tests that use the command line. */
const temporalSite = useSite(SETTINGS);

const print = (...events: object[]) => events.map((event) => `printf '%s\\n' '${JSON.stringify(event)}'`).join('; ');
const said = (text: string) => ({
  type: 'assistant',
  session_id: 'talk-1',
  message: { content: [{ type: 'text', text }] },
});
const DONE = {
  type: 'result',
  subtype: 'success',
  result: 'Done.',
  total_cost_usd: 0.5,
  usage: { input_tokens: 3, output_tokens: 4 },
};
const scripted = (SCRIPT: string) => ({ agent: { name: 'scripted', prompt: 'Fix it' }, env: { SCRIPT } });

describeOn(ACROSS_MACHINES)('on $executor', (subject) => {
  const localTest = testOn(subject, ['local']);
  const { on } = subject;
  test("only the agent has the model's key, its stream is logged in both forms, and its report is in the result", async () => {
    const denial = { permission_denials: [{ tool_name: 'WebFetch', tool_input: { url: 'u' } }] };
    const script = `echo "key $MODEL_KEY $*"; ${print(said('Looking.'), { ...DONE, ...denial })}`;
    const setup = 'echo "setup ${MODEL_KEY-none}"';
    const { id, agent, warnings } = await temporalSite.run({
      ...on(temporalSite, temporalSite.remote()),
      pr: 7,
      setup,
      ...scripted(script),
    });
    expect(agent).toEqual({
      name: 'scripted',
      exitCode: 0,
      message: 'Done.',
      session: 'talk-1',
      costUsd: 0.5,
      usage: { inputTokens: 3, cachedTokens: 0, outputTokens: 4 },
      denied: [{ tool: 'WebFetch', input: 'u' }],
    });
    expect(warnings).toEqual([expect.stringContaining('has fork.txt'), 'The agent was denied: WebFetch u.']);
    expect(await temporalSite.log(id)).toMatch(
      /^setup none\nkey \*\*\* .*--strict-mcp-config\nLooking.\n! denied: WebFetch u\n$/,
    );
    const { stdout } = await temporalSite.cli(['logs', id, '--raw']);
    expect(
      stdout
        .split('\n')
        .slice(2)
        .map((line) => JSON.parse(line)),
    ).toEqual([said('Looking.'), { ...DONE, ...denial }]);
  });

  localTest('one that is not installed fails before the setup script, and names its install command', async () => {
    const { failure, steps } = await site.run({
      ...on(site, site.remote()),
      setup: 'true',
      agent: { name: 'cursor', prompt: 'p' },
    });
    expect(failure).toMatchObject({ code: 'AGENT_START_FAILED', hint: expect.stringContaining('cursor.com/install') });
    expect(steps.map(({ name }) => name)).toEqual(['pickHost', 'provision', 'failLaunch']);
  });
});

test('an unknown agent lists the known ones, and doctor says which it finds', async () => {
  const { failure } = await temporalSite.run({
    repo: temporalSite.remote().path,
    agent: { name: 'cluade', prompt: 'p' },
  });
  expect(failure).toMatchObject({
    code: 'INVALID_REQUEST',
    hint: expect.stringMatching(/"claude".*Known: .*scripted/),
  });
  expect((await temporalSite.cli(['doctor'])).stdout).toMatch(
    /scripted is \/.*with the key in MODEL_KEY[^]*Not found.*cursor/,
  );
});

test.each([
  ['reports an error and exits with 0', print({ ...DONE, is_error: true, result: 'Broken' }), 'AGENT_FAILED', 'Broken'],
  ['is cut off', `${print(said('Half'))}; printf '{"type":"res'`, 'AGENT_FAILED', 'cut off'],
  ['is refused its key', print({ ...DONE, is_error: true, api_error_status: 401 }), 'AGENT_AUTH_FAILED', 'no key'],
  ['has no login', 'echo "Not logged in" >&2; exit 1', 'AGENT_AUTH_FAILED', 'Not logged in'],
  ['is rate-limited', print({ ...DONE, is_error: true, api_error_status: 429 }), 'AGENT_RATE_LIMITED', 'rate limit'],
  [
    'got over a limit',
    `echo status 429 >&2; ${print({ ...DONE, is_error: true, result: 'Broken' })}`,
    'AGENT_FAILED',
    'Broken',
  ],
  ['only speaks of a limit', `${print(said('HTTP 429 rate limit'))}; exit 2`, 'AGENT_FAILED', 'status 2'],
])('an agent that %s has failed, and its log and work are kept', async (_, script, code, message) => {
  const { id, failure, snapshot } = await site.run({ repo: site.remote().path, ...scripted(`touch work; ${script}`) });
  expect(failure).toMatchObject({ code, message: expect.stringContaining(message) });
  expect([snapshot?.files, (await site.log(id)) === '']).toEqual([[{ path: 'work', status: 'added' }], false]);
});

test('a resume goes on with the conversation, also after a plain command, unless it is told not to', async () => {
  const launch = await temporalSite.start({
    repo: temporalSite.remote().path,
    ...scripted(`head -1; echo "$*"; ${print(said('Hi'), DONE)}`),
  });
  await launch.result();
  await (await launch.resume({ agent: { command: ['true'] } })).result();
  const file = temporalSite.path();
  writeFileSync(file, Buffer.from('\uFEFF- Änder das\r\n', 'utf16le'));
  const { stdout } = await temporalSite.cli(['resume', launch.id, '--prompt-file', file]);
  expect(stdout).toMatch(/^- Änder das\n.*--resume=talk-1\nHi$/);
  expect((await temporalSite.cli(['resume', launch.id, '--no-continue'])).stdout).not.toContain('--resume');
});

test('a follow-up to a conversation that is lost has the earlier task, and a warning; an interactive resume has no task', async () => {
  const launch = await site.start({ repo: site.remote().path, ...scripted('[ -t 0 ] || cat; echo "[$*]"; exit 1') });
  await launch.result();
  const { warnings } = await (await launch.resume({ agent: { prompt: 'Go on' } })).result();
  expect(warnings).toEqual([expect.stringContaining('new conversation')]);
  await (await launch.resume({ agent: { interactive: true } })).result();
  expect(await site.log(launch.id)).toMatch(/Go on\n[^]*asked before:\s+Fix it\n[^]*\} --\]\s*$/);
});
