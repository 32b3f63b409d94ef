// The commands for several agents at once, with a real worker that is killed between their calls.
import { writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import stringWidth from 'string-width';
import { launchTable } from '../../cli/io/launch-table.ts';
import { acpAgent } from '../support/programs.ts';
import { sh, useSite } from '../support/site.ts';
import { onTerminal } from '../support/terminal.ts';
import { awaitFile, until } from '../support/wait.ts';

const site = useSite({ timing: { heartbeat: '2s' } });

test('a question and the messages survive a killed worker, and each counts once', async () => {
  const [repo, release] = [site.remote().path, site.path()];
  const asking = await site.start({ repo, agent: { ...acpAgent('execute'), permissions: 'ask', prompt: 'Go' } });
  const agent = sh(`cat "\${SLIPWAY_FEEDBACK:-/dev/null}"; ${awaitFile(release)}`);
  const told = await site.slipway.launch({ repo, agent });
  const first = await site.json(['wait', '--any', told.id, asking.id]);
  const { id: question } = first.value.question;
  expect([first.exitCode, first.value.id]).toEqual([4, asking.id]);
  const watching = onTerminal(['list', '--watch', '--since', '1h'], site.env);
  await watching.shows(
    new RegExp(`PROMPT\\s+\\S*${asking.id} +running .* needs-input ${question}.*\\s+${told.id} +running `),
  );
  watching.type('\x03');

  await site.json(['send', told.id, 'one', '--key', 'first']);
  expect(await site.client.workflow.getHandle(told.id).executeUpdate('send', { args: ['two'] })).toMatchObject({
    number: 2,
  });
  await site.killWorker();
  await site.startWorker();
  expect(await told.send('one', { key: 'first' })).toMatchObject({ number: 1 });
  expect((await site.cli(['status', asking.id])).stdout).toContain(
    `  | some execute\n  slipway approve ${asking.id} ${question}`,
  );
  await site.json(['approve', asking.id, question]);
  writeFileSync(release, '');
  expect(await site.slipway.wait([asking.id, told.id])).toMatchObject([
    { state: 'completed', agent: { message: expect.stringContaining('allow_once') } },
    { state: 'completed' },
  ]);
  await expect(asking.deny(question)).rejects.toMatchObject({ code: 'QUESTION_NOT_FOUND' });
  await expect(told.send('three')).rejects.toMatchObject({ code: 'MESSAGE_REFUSED' });
  expect((await site.activities(asking.id)).map(({ summary }) => summary)).toContain('Approve `execute some execute`');

  const { stdout, stderr } = await site.cli(['logs', told.id, asking.id, '--timestamps']);
  const withoutTimes = (text: string) => text.replaceAll(/\S+Z /g, 'TIME ').split('\n');
  expect(withoutTimes(stdout).slice(0, 3)).toEqual([
    `${told.id} | TIME one`,
    `${told.id} | TIME two`,
    `${asking.id} | TIME > execute some execute`,
  ]);
  expect(withoutTimes(stderr)).toEqual([2, 3].map((turn) => `${told.id} | TIME ── turn ${turn} ──`));
});

test('`rm` of a running launch names --stop, and `usage` counts the launch afterwards', async () => {
  const launch = await site.slipway.launch({
    repo: site.remote().path,
    owner: 'gone',
    agent: sh('echo up; sleep 600'),
  });
  await until(() => site.log(launch.id));
  await expect(launch.rm({ force: true })).rejects.toMatchObject({ hint: expect.stringContaining('--stop --force') });
  expect((await site.json(['rm', launch.id, '--force', '--stop'])).value.removed).toBe(true);
  expect((await site.cli(['usage', '--by', 'owner', '--since', '7d'])).stdout).toMatch(
    /^gone +1 +1 +\d+s +unknown +unknown$/m,
  );
  expect(await site.slipway.list({ since: '1ms' })).toEqual([]);
});

test('the table fits any terminal, and keeps what matters most', () => {
  const now = Date.now();
  const launch = {
    ...{ id: 'app-12345678', state: 'running', cursor: `${now - 7_200_000}-a`, labels: {}, warnings: [], steps: [] },
    ...{
      repo: 'https://example.com/acme/app',
      pr: 7,
      head: 'a'.repeat(40),
      host: 'one',
      task: '修复登录测试 '.repeat(9),
    },
    startedAt: new Date(now - 180_000).toISOString(),
    runs: [
      { endedAt: 'then', usage: { usd: 1.5 } },
      { endedAt: 'then', usage: {} },
    ],
    snapshot: { fileCount: 4 },
    activity: { state: 'working', lastAction: 'Bash npm test \x1b[2J' },
  };
  const at = (columns: number) =>
    launchTable([launch as never], { isTTY: true, columns, hasColors: () => false } as never);
  for (const columns of [20, 50, 80, 100, 200])
    expect(Math.max(...at(columns).map((line) => stringWidth(line)))).toBeLessThanOrEqual(columns);
  expect(at(80)[1]).toMatch(/^app-12345678 +running +2h00m +\$1.50\+ +working: Bash npm te.* +修复登录/);
  expect(at(200)[1]).toMatch(/#7 +a{12} +one +app +2h00m +3m +4 .*\\u001b/);
});
