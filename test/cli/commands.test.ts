import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { freePort } from '../../cli/stack/server.ts';
import { startForge } from '../support/forge.ts';
import { git } from '../support/git.ts';
import { sh, useSite } from '../support/site.ts';
import { awaitFile, isRunning, pidIn, until } from '../support/wait.ts';

const site = useSite();

describe('run', () => {
  test("prints plain lines for the steps, and the agent's standard output as its own", async () => {
    const remote = site.remote();
    const args = [
      '--repo',
      `remotes/${basename(remote.path)}`,
      '--pr',
      '#7',
      '--setup',
      'echo preparing',
      '--',
      'sh',
      '-c',
      'git rev-parse HEAD; echo aside >&2',
    ];
    const { exitCode, stdout, stderr } = await site.cli(['run', ...args]);
    expect([exitCode, stdout]).toEqual([0, remote.pr]);
    expect(stderr).toMatch(
      /✓ fetchRef +[\d.]+ m?s {2}pr-7 \(base origin\/main\)\n[^]*✓ startAgent[^]*\naside\n✓ awaitAgent/,
    );
    expect(stderr).toContain('preparing\n');
    expect(stderr).not.toContain('\x1b');
  });

  test("takes a pull request's web address, and under --json prints only the result", async () => {
    const [remote, forge] = [site.remote(), await startForge(site.root)];
    mkdirSync(join(site.root, 'acme'));
    git(site.root, 'clone', '--mirror', remote.path, 'acme/app.git');
    const { exitCode, value, stderr } = await site.json([
      'run',
      '--repo',
      `${forge.url}/acme/app/pull/7/files`,
      '--',
      'echo',
      '--json',
    ]);
    forge.close();
    expect([exitCode, value]).toEqual([
      0,
      expect.objectContaining({ repo: `${forge.url}/acme/app`, pr: 7, head: remote.pr }),
    ]);
    expect(stderr).toContain('--json\n');
  });

  test('reads a file or standard input, under its flags, and defaults to the repository that it is in', async () => {
    const [remote, checkout] = [site.remote(), site.path()];
    git('/', 'clone', remote.path, checkout);
    mkdirSync(join(checkout, 'deep'));
    const input = Buffer.from(
      '\uFEFFenv: { A: file, B: file }\r\nlfs: false\r\nagent:\r\n  command: [sh, -c, echo $A $B]\r\n',
      'utf16le',
    );
    const { stdout, stderr } = await site.cli(['run', '-f', '-', '--env', 'B=a=b'], {
      cwd: join(checkout, 'deep'),
      input,
    });
    expect([stdout, stderr]).toEqual(['file a=b', expect.stringContaining(`s  ${checkout}\n`)]);
  });

  test('exits with 1 when the launch fails, and with 3 when the agent does', async () => {
    const repo = site.remote().path;
    const missing = await site.cli(['run', '--repo', repo, '--pr', '8', '--', 'true']);
    expect([missing.exitCode, missing.stdout]).toEqual([1, '']);
    expect(missing.stderr).toMatch(/✗ fetchRef[^]*REF_NOT_FOUND in fetchRef: .*\n {2}Check the number/);
    const { exitCode, value } = await site.json(['run', '--repo', repo, '--', 'false']);
    expect([exitCode, value.failure.code]).toEqual([3, 'AGENT_FAILED']);

    const resumed = await site.cli(['resume', value.id, '--', 'echo', 'again']);
    expect([resumed.exitCode, resumed.stdout]).toEqual([0, 'again']);
  });

  test('is stopped by Ctrl-C, with 130, while a killed client leaves its launch running', async () => {
    const start = (pid: string, id: string) =>
      site.spawnCli([
        'run',
        '--json',
        '--id',
        id,
        '--repo',
        site.remote().path,
        '--',
        ...sh(`echo $$ >'${pid}'; exec sleep 600`).command,
      ]);
    const [one, other, id] = [site.path(), site.path(), site.id()];
    const [interrupted, killed] = [start(one, site.id()), start(other, id)];
    const pids = await Promise.all([one, other].map(pidIn));
    killed.kill('SIGKILL');
    interrupted.kill('SIGINT');
    const { exitCode, stdout } = await interrupted;
    expect([exitCode, JSON.parse(String(stdout)).state, pids.map(isRunning)]).toEqual([130, 'stopped', [false, true]]);
    expect(await site.json(['stop', id])).toMatchObject({ exitCode: 0, value: { state: 'stopped' } });
  });

  test('goes on without the output where the gateway is out of reach, and then shows the last lines', async () => {
    const { exitCode, stderr } = await site.cli(
      ['run', '--repo', site.remote().path, '--', 'sh', '-c', 'echo why; false'],
      { env: { SLIPWAY_HOME: site.path() } },
    );
    expect([exitCode, stderr]).toEqual([3, expect.stringMatching(/Going on without the output[^]* \| why/)]);
  });
});

test('launch, status, list, logs, wait, history and replay work on one launch', async () => {
  const [repo, release, saved] = [site.remote().path, site.path(), site.path()];
  const agent = sh(`echo hello; ${awaitFile(release)}`).command;
  const { exitCode, stdout: id } = await site.cli([
    'launch',
    '--repo',
    repo,
    '--label',
    'note=\x1b[2J',
    '--',
    ...agent,
  ]);
  expect(exitCode).toBe(0);
  expect((await site.cli(['status', id])).stdout).toMatch(new RegExp(`^${id} running\n[^]*labels +note=\\\\u001b`));
  await until(async () => (await site.slipway.list()).some((it) => it.id === id));
  expect((await site.cli(['list', '--limit', '1'])).stdout).toMatch(new RegExp(`^ID +STATE.*\n${id} +running .*$`));

  writeFileSync(release, '');
  const waited = await site.json(['wait', id, 'unknown']);
  expect(waited).toMatchObject({
    exitCode: 1,
    value: [
      { id, state: 'completed' },
      { id: 'unknown', failure: { code: 'LAUNCH_NOT_FOUND' } },
    ],
  });
  expect((await site.json(['logs', id])).value).toEqual([{ source: 'agent', stream: 'stdout', text: 'hello\n' }]);

  const { stdout: history } = await site.cli(['history', id]);
  // The server sends the keys of a map in any order.
  expect(JSON.parse(history)).toEqual(JSON.parse(await site.slipway.get(id).history()));
  writeFileSync(saved, history);
  const replayed = await site.json(['replay', saved, release, '--query', `WorkflowId = '${id}'`]);
  expect([replayed.exitCode, replayed.value]).toEqual([
    1,
    [
      { name: saved },
      { name: release, error: expect.stringContaining('cannot be read') },
      { name: expect.stringContaining(id) },
    ],
  ]);
});

test('on the command line, run lists the files and the commands, which work as shown', async () => {
  const remote = site.remote();
  const [cwd, id] = [site.path('checkout'), site.id()];
  git('/', 'clone', '--quiet', remote.path, cwd);
  const run = await site.cli(
    ['run', '--id', id, '--repo', remote.path, '--output', 'a.txt', '--', 'sh', '-c', "printf '\\351\\n' >a.txt"],
    { cwd },
  );
  expect(run.stderr).toMatch(
    new RegExp(
      `modified +a.txt\n\n +review +slipway diff ${id}\n +take +slipway apply ${id}\n +discard +slipway rm ${id} --force`,
    ),
  );
  const patch = site.path();
  await site.cli(['diff', id], { stdout: { file: patch } });
  expect(readFileSync(patch, 'latin1')).toContain('+\xe9\n');
  expect((await site.cli(['apply', id], { cwd })).stdout).toMatch(/^Applied .* to main in .*\n +modified +a.txt$/);
  expect(await site.json(['rm', id, 'unknown'])).toMatchObject({
    exitCode: 1,
    value: [{ id, removed: true }, { failure: { code: 'LAUNCH_NOT_FOUND' } }],
  });
});

test.each([
  [['run', '--repo', '/r', '--pr', 'x', '--', 'true'], 'pr: must be the number'],
  [['run', '--repo', '/r', '--pr', '', '--', 'true'], 'pr: is empty'],
  [['run', '--repo', '/r'], 'agent: is required'],
  [['run', '--repo', '/r', 'npm', 'test'], 'after `--`'],
  [['run', '--', 'true'], 'repo: is required'],
  [['run', '--repo', 'github.com/acme/app', '--', 'true'], 'https://github.com/acme/app'],
  [['run', '--repo', '/r', '--env', 'A', '--', 'true'], 'NAME=value'],
  [['run', '--repo', '/r', '--pr', '7', '--secret', 'A', '--', 'true'], 'secrets: are not given'],
  [['run', '-f', 'missing.yaml'], 'missing.yaml cannot be read'],
  [['run', '--brnch', 'x'], 'Did you mean --branch?'],
  [['stauts'], 'Did you mean status?'],
  [['wait'], 'missing required argument'],
])('%j is bad usage, and starts nothing', async (args, words) => {
  // With this address, anything that got as far as Temporal would fail in another way.
  const { exitCode, value, stderr } = await site.json(args, { env: { TEMPORAL_ADDRESS: '127.0.0.1:1' } });
  expect([exitCode, value.failure.code, stderr]).toEqual([2, 'INVALID_REQUEST', expect.stringContaining(words)]);
});

test('a missing Temporal server or namespace gets what to do, and no stack trace', async () => {
  const missing = { TEMPORAL_ADDRESS: `127.0.0.1:${await freePort()}` };
  const answers = await Promise.all([
    site.cli(['status', 'x'], { env: missing }),
    site.cli(['worker'], { env: { ...missing, SLIPWAY_HOME: site.path() } }),
    site.cli(['status', 'x'], { env: { TEMPORAL_NAMESPACE: 'missing' } }),
  ]);
  for (const { exitCode, stderr } of answers) {
    expect([exitCode, stderr]).toEqual([1, expect.stringMatching(/^TEMPORAL_UNAVAILABLE: [^]*TEMPORAL_ADDRESS/)]);
    expect(stderr).not.toMatch(/^\s+at /m);
  }
});

test('doctor passes a sound set-up, and says how to mend a broken one', async () => {
  expect(await site.json(['doctor'])).toMatchObject({ exitCode: 0, value: { ok: true } });
  const { exitCode, stdout } = await site.cli(['doctor'], {
    env: { PATH: site.path(), SLIPWAY_TASK_QUEUE: site.id() },
  });
  expect([exitCode, stdout]).toEqual([
    1,
    expect.stringMatching(/✗ +git .*\n +Install git[^]*✗ +worker .*\n +Start one/),
  ]);
});
