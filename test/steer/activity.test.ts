import { expect, test } from '@jest/globals';
import { withScreenAsText } from '../../host/agents/screen.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { collect, until } from '../support/wait.ts';

const scripted = { format: 'claude' as const, command: ['sh', '-c', 'echo "$EVENT"; sleep 600'] };
const site = useInProcessSite({ timing: { quiet: '300ms' }, config: () => ({ agents: { scripted } }) });

test("a running launch's status has its last tool call, and turns quiet", async () => {
  const content = [
    { type: 'tool_use', name: 'Bash', input: { command: 'npm test' } },
    { type: 'text', text: 'Waiting for it' },
  ];
  const env = { EVENT: JSON.stringify({ type: 'assistant', message: { content } }) };
  const launch = await site.slipway.launch({
    repo: site.remote().path,
    env,
    agent: { name: 'scripted', prompt: 'Go' },
  });
  const activity = await until(async () => {
    const { activity: now } = await launch.status();
    return now?.lastAction && now.state === 'quiet' && now;
  });
  const [{ at }] = await collect(launch.logEntries({ timestamps: true }));
  expect(activity).toEqual({ state: 'quiet', lastAction: 'Bash npm test', lastOutputAt: expect.any(String) });
  expect(Math.abs(Date.parse(activity.lastOutputAt) - Date.parse(at))).toBeLessThan(1000);
  expect((await launch.stop()).activity).toBeUndefined();
});

test('an agent that prints is not idle, and one that is silent is ended, with a snapshot', async () => {
  const { id, failure, snapshot } = await site.run({
    repo: site.remote().path,
    agent: sh('for n in 1 2 3 4 5 6; do echo $n; sleep 0.5; done; touch work; sleep 600'),
    timeouts: { idle: '2500ms' },
  });
  expect([failure?.code, failure?.output, snapshot?.fileCount]).toEqual(['AGENT_IDLE', '1\n2\n3\n4\n5\n6', 1]);
  const log = await collect(site.slipway.get(id).logs({ timestamps: true }));
  expect(log.join('')).toMatch(/^(?:\d{4}-.{18}Z \d\n){6}$/);
});

test("a failed interactive agent's last lines are what its terminal showed", async () => {
  const paint = String.raw`\033[2J\033[HLoading\r\033[K\033[31mError:\033[0m\033[1Cno key\033[2;3Hsecond line`;
  const agent = { ...sh(`printf '${paint}'; exit 1`), interactive: true };
  expect((await site.run({ repo: site.remote().path, agent })).failure?.output).toBe('Error: no key\n  second line');

  const screen = { columns: 80, rows: 24, output: '\x1b[?1049hthe \x1b[1mse\x1b[0mcret is wrong\x1b[?1049l' };
  const exit = await withScreenAsText({ kind: 'exited', exitCode: 1, timedOut: false, output: '', screen }, ['secret']);
  expect(exit).toMatchObject({ output: 'the *** is wrong' });
});
