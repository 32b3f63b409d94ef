import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { afterAll, describe, expect, test } from '@jest/globals';
import { execa } from 'execa';
import { shellWord } from '../../contract/text.ts';
import { slowTest } from '../support/executors.ts';
import { writeFiles } from '../support/git.ts';
import { which, writeProgram } from '../support/programs.ts';
import { CLI, useSandbox } from '../support/sandbox.ts';
import { Client, connect, Connection } from '../support/sdk.ts';
import { sh } from '../support/site.ts';
import { awaitFile, isRunning, linesOf, pidIn, until } from '../support/wait.ts';

afterAll(() => sandbox.cli(['down']));
const sandbox = useSandbox();
writeFiles(sandbox.home.root, { 'config.yaml': 'timing: { heartbeat: 2s, hostLost: 8s }' });
const up = async (...flags: string[]) => (await sandbox.json(['up', ...flags])).value;

/** Temporal's PENDING_ACTIVITY_STATE_SCHEDULED. */
const SCHEDULED = 1;

async function kill(pid: number): Promise<void> {
  process.kill(pid, 'SIGKILL');
  await until(() => !isRunning(pid));
}

describe('the embedded stack', () => {
  test('is started by the first commands that need it, on loopback, with a UI and a long memory', async () => {
    const repo = sandbox.remote().path;
    const runs = await Promise.all([1, 2].map(() => sandbox.json(['run', '--repo', repo, '--', 'true'])));
    expect(runs.map(({ exitCode }) => exitCode)).toEqual([0, 0]);
    expect(runs.map(({ stderr }) => stderr).join()).toContain('Started the embedded Temporal server');
    expect((await sandbox.cli(['list'])).stderr).toBe('');
    expect(await (await fetch(runs[0]?.value.ui)).text()).toContain('<html');

    const { address, pids } = await up();
    const listening = (await execa`ss -ltnpH`).stdout
      .split('\n')
      .filter((line) => new RegExp(`pid=(${pids.server}|${pids.worker}),`).test(line));
    expect(new Set(listening.map((line) => line.split(/\s+/)[3]?.replace(/:\d+$/, '')))).toEqual(
      new Set(['127.0.0.1']),
    );

    const connection = await Connection.connect({ address });
    const { config } = await connection.workflowService.describeNamespace({ namespace: 'default' });
    await connection.close();
    expect(Number(config?.workflowExecutionRetentionTtl?.seconds)).toBe(90 * 86_400);
  });

  test('leaves an agent alone through down, up --restart and a killed worker, and logs -f has no gap and no repeat', async () => {
    const [pid, release, counted] = [sandbox.path(), sandbox.path(), sandbox.path()];
    const script = `echo $$ >'${pid}'; n=0; until [ -e '${release}' ]; do n=$((n + 1)); echo $n; sleep 0.02; done; echo $n >'${counted}'`;
    const { stdout: id } = await sandbox.cli(['launch', '--repo', sandbox.remote().path, '--', ...sh(script).command]);
    const [logs, wait] = [sandbox.spawnCli(['logs', '-f', id]), sandbox.spawnCli(['wait', id])];
    let heard = 0;
    logs.stdout?.on('data', () => heard++);
    const hearMore = async (before = heard) => until(() => heard > before);
    await hearMore();

    const { pids } = await up();
    await sandbox.cli(['down']);
    expect([pids.server, pids.worker, await pidIn(pid)].map(isRunning)).toEqual([false, false, true]);
    await up();
    await hearMore();
    writeFileSync(sandbox.home.config, 'untrusted: local');
    expect((await sandbox.json(['up', '--restart'])).value.failure.code).toBe('INVALID_CONFIG');
    await hearMore();
    rmSync(sandbox.home.config);
    await kill((await up('--restart')).pids.worker);
    await up();
    await hearMore();

    writeFileSync(release, '');
    expect((await wait).exitCode).toBe(0);
    const count = Number(linesOf(counted)[0]);
    expect((await logs).stdout).toBe(Array.from({ length: count }, (_, n) => n + 1).join('\n'));
  });

  test('does not run a step again that failed while the server was dead', async () => {
    const [starts, release] = [sandbox.path(), sandbox.path()];
    const setup = `echo start >>'${starts}'; ${awaitFile(release)}; exit 7`;
    const id = 'fails-unseen';
    const run = sandbox.spawnCli([
      'run',
      '--json',
      '--id',
      id,
      '--repo',
      sandbox.remote().path,
      '--setup',
      setup,
      '--',
      'true',
    ]);
    let told = '';
    run.stderr?.on('data', (chunk: Buffer) => (told += chunk.toString()));
    await until(() => existsSync(starts));
    const { pids } = await up();
    await kill(pids.server);
    writeFileSync(release, '');
    await until(() => readFileSync(sandbox.home.record(id), 'utf8').includes('SETUP_FAILED'));
    // Or it would go on trying to report the failure, and might succeed.
    await kill(pids.worker);
    await until(() => told.includes('Temporal is unreachable'));

    await up();
    const { exitCode, stdout } = await run;
    expect([exitCode, JSON.parse(String(stdout)).failure.code, linesOf(starts)]).toEqual([
      1,
      'SETUP_FAILED',
      ['start'],
    ]);
  });

  slowTest('keeps a Ctrl-C that comes while the server is unreachable', async () => {
    const pid = sandbox.path();
    const run = sandbox.spawnCli([
      'run',
      '--repo',
      sandbox.remote().path,
      '--',
      ...sh(`echo $$ >'${pid}'; exec sleep 600`).command,
    ]);
    let told = '';
    run.stderr?.on('data', (chunk: Buffer) => (told += chunk.toString()));
    const agent = await pidIn(pid);
    await sandbox.cli(['down']);
    run.kill('SIGINT');
    await until(() => told.includes('has not recorded the stop yet'));
    await up();
    expect([(await run).exitCode, isRunning(agent)]).toEqual([130, false]);
  });

  slowTest('does not give a host up for the time that the server was down', async () => {
    const release = sandbox.path();
    const slipway = await connect({ env: sandbox.env });
    const launch = await slipway.launch({ repo: sandbox.remote().path, agent: sh(awaitFile(release)) });
    const { address, pids } = await up();
    await kill(pids.worker);
    // Another host's worker has the step scheduled anew, and the wait for this host begins.
    const other = sandbox.spawnCli(['worker'], { env: { TEMPORAL_ADDRESS: address, SLIPWAY_HOME: sandbox.path() } });
    const client = new Client({ connection: await Connection.connect({ address }) });
    await until(
      async () =>
        (await launch.history()).includes('TIMEOUT_TYPE_HEARTBEAT') &&
        // On a busy machine an earlier step may have missed a heartbeat, while the last still counts as started.
        (await client.workflow.getHandle(launch.id).describe()).raw.pendingActivities?.[0]?.state === SCHEDULED,
    );
    const overAt = Date.now() + 8000;
    other.kill('SIGKILL');
    await Promise.all([client.connection.close(), sandbox.cli(['down'])]);
    await until(() => Date.now() > overAt);

    writeFileSync(release, '');
    await up();
    // The server nearly always fires the overdue timeout before the worker polls. The launch must complete either way.
    await until(async () => /SCHEDULE_TO_START|EXECUTION_COMPLETED/.test(await launch.history().catch(() => '')));
    expect((await launch.result()).state).toBe('completed');
    await slipway.close();
  });

  slowTest('says so when its worker lacks a PATH entry or a key that the caller has', async () => {
    const bin = sandbox.path();
    writeProgram(bin, 'my-agent', ': "${MODEL_API_KEY:?}"');
    const args = ['run', '--repo', sandbox.remote().path, '--', 'my-agent'];
    const env = { PATH: `${bin}:${sandbox.env.PATH ?? ''}` };
    expect((await sandbox.json(args, { env })).value.failure.hint).toMatch(
      new RegExp(`${bin} on its PATH.*up --restart`),
    );
    await sandbox.cli(['up', '--restart'], { env });

    const withKey = { env: { ...env, MODEL_API_KEY: 'not-a-real-key' } };
    expect((await sandbox.json(args, withKey)).value.failure.hint).toMatch(/without MODEL_API_KEY.*up --restart/);
    await sandbox.cli(['up', '--restart'], withKey);
    expect((await sandbox.json(args, withKey)).exitCode).toBe(0);
  });

  test("on a terminal shows the step under way, with git's progress", async () => {
    const [bin, release, remote] = [sandbox.path(), sandbox.path(), sandbox.remote()];
    // A remote that is slow to pack, as a big one is, and says how far it has come.
    const hook = writeProgram(
      bin,
      'slow',
      `printf 'Counting objects:  42%% (42/100)\\r' >&2; ${awaitFile(release)}; exec '${which('git')}' pack-objects --revs --stdout`,
    );
    writeFileSync(join(sandbox.env.HOME ?? '', '.gitconfig'), `[uploadpack]\n\tpackObjectsHook = ${hook}\n`);
    const command = [process.execPath, CLI, 'run', '--repo', basename(remote.path), '--', 'true']
      .map(shellWord)
      .join(' ');
    const terminal = execa('script', ['-qec', command, '/dev/null'], {
      cwd: sandbox.remotes,
      env: { ...sandbox.env, TERM: 'xterm' },
      extendEnv: false,
    });
    let screen = '';
    terminal.stdout.on('data', (chunk: Buffer) => (screen += chunk.toString()));
    await until(() => /clone +[\d.]+ m?s {2}Counting objects: {2}42%/.test(screen));
    writeFileSync(release, '');
    expect((await terminal).stdout).toContain('\x1b[32m✓\x1b[39m clone');
  });

  test('says what to do when the Temporal CLI is not to be had, or does not start', async () => {
    const broken = writeProgram(sandbox.path(), 'temporal', 'echo no room; exit 1');
    for (const [program, words] of [
      [sandbox.path(), 'Install the Temporal CLI'],
      [broken, '| no room'],
    ] as const) {
      const { exitCode, stderr } = await sandbox.cli(['list'], {
        env: { SLIPWAY_HOME: sandbox.path(), SLIPWAY_TEMPORAL_BIN: program },
      });
      expect([exitCode, stderr]).toEqual([1, expect.stringContaining(words)]);
    }
  });
});
