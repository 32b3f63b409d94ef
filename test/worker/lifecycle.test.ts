import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { untilStarted, waitsOf } from '../support/pending-steps.ts';
import { execa } from 'execa';
import { liveProcesses } from '../../system/process-table.ts';
import { writeFiles } from '../support/git.ts';
import { sh, useSite } from '../support/site.ts';
import { awaitFile, isRunning, pidIn, until } from '../support/wait.ts';

describe('a worker', () => {
  const site = useSite();

  test('that is told to stop hands its steps on, and leaves the agent running', async () => {
    const [pid, release] = [site.path(), site.path()];
    const launch = await site.slipway.launch({
      repo: site.remote().path,
      agent: sh(`echo $$ >'${pid}'; ${awaitFile(release)}`),
    });
    const agent = await pidIn(pid);
    const [{ parent: agentctl }] = liveProcesses(agent) as [{ parent: number }];
    await until(() => readFileSync(site.home.record(launch.id), 'utf8').includes('awaitAgent'));
    await site.killWorker('SIGTERM');
    expect(isRunning(agent)).toBe(true);
    expect(await launch.history()).toContain('WorkerShutdown');
    expect((await launch.status()).state).toBe('running');

    await site.startWorker();
    writeFileSync(release, '');
    expect((await launch.result()).state).toBe('completed');
    await until(() => !isRunning(agentctl));
  });

  test('starts its command runner again when that has died, and a running agent goes on', async () => {
    const release = site.path();
    const launch = await site.start({ repo: site.remote().path, agent: sh(awaitFile(release)) });
    await launch.started();
    const worker = JSON.parse(readFileSync(site.home.workerState, 'utf8')).process.pid;
    const runner = Number((await execa`pgrep -P ${worker} -f runner-process`).stdout);
    // Without a running command, the death of the runner fails nothing.
    await until(() => liveProcesses().filter(({ parent }) => parent === runner).length === 1);
    process.kill(runner, 'SIGKILL');
    await until(() => !isRunning(runner));
    expect((await site.run({ repo: site.remote().path })).state).toBe('completed');
    writeFileSync(release, '');
    expect((await launch.result()).state).toBe('completed');
  });

  test('has its home to itself', async () => {
    const { exitCode, stderr } = await site.cli(['worker']);
    expect([exitCode, stderr]).toEqual([1, expect.stringMatching(/^WORKER_FAILED: Another worker, process \d+/)]);
  });

  test('names the field of a broken configuration', async () => {
    const home = site.path();
    writeFiles(home, { 'config.yaml': 'timing:\n  hartbeat: 1s\n' });
    const { exitCode, stderr } = await site.cli(['worker'], { env: { SLIPWAY_HOME: home } });
    expect([exitCode, stderr]).toEqual([1, expect.stringMatching(/timing\.hartbeat is not a field\.\n.*"heartbeat"/)]);
  });

  test('serves logs on loopback, and only to the token', async () => {
    const { id } = await site.run({ repo: site.remote().path, agent: sh('echo private') });
    const { gateway } = JSON.parse(readFileSync(site.home.workerState, 'utf8'));
    const token = readFileSync(site.home.gatewayToken, 'utf8').trim();
    const get = (path: string, bearer: string) =>
      fetch(gateway + path, { headers: { authorization: `Bearer ${bearer}` } });
    expect(gateway).toMatch(/^http:\/\/127\.0\.0\.1:/);
    expect(await (await get(`/launches/${id}/log`, token)).text()).toContain('private');
    const asks = [
      [`/launches/${id}/log`, ''],
      [`/launches/${id}/log`, 'wrong'],
      ['/launches/-/log?id=group/x', token],
      [`/launches/..%2Flaunches%2F${id}/log`, token],
      ['/launches/x/log', token],
    ];
    expect(await Promise.all(asks.map(async ([path = '', bearer = '']) => (await get(path, bearer)).status))).toEqual([
      401, 401, 400, 404, 404,
    ]);
  });
});

describe('a home with a long path', () => {
  const site = useSite({ hasWorker: false });

  test('still has room for its sockets', async () => {
    await site.startWorker({ env: { SLIPWAY_HOME: site.path('x'.repeat(150)) } });
    const repo = site.remote().path;
    const results = await Promise.all([1, 2].map((exit) => site.run({ repo, agent: sh(`exit ${exit}`) })));
    expect(results.map(({ agent }) => agent?.exitCode)).toEqual([1, 2]);
  });
});

describe('a host that stays away', () => {
  const site = useSite({ timing: { heartbeat: '2s', hostLost: '8s' } });

  test('is HOST_LOST, and stops what it still runs when it returns', async () => {
    const pid = site.path();
    const launch = await site.slipway.launch({
      repo: site.remote().path,
      agent: sh(`echo $$ >'${pid}'; exec sleep 600`),
    });
    const agent = await pidIn(pid);
    await untilStarted(site, launch.id, 'awaitAgent');
    await site.killWorker();
    await site.startWorker({ env: { SLIPWAY_HOME: site.path() } });
    const { failure, hostId } = await launch.result();
    expect(failure).toMatchObject({ code: 'HOST_LOST', step: 'awaitAgent' });
    // The time until the slow heartbeat timed out counts towards hostLost, and no more than that.
    const [, first, last] = await waitsOf(site, launch.id);
    expect([first?.toStart < 4000, last?.toStart]).toEqual([true, 4000]);
    expect(await site.slipway.hosts()).toContainEqual(expect.objectContaining({ id: hostId, state: 'gone' }));
    expect(isRunning(agent)).toBe(true);

    await site.killWorker();
    await site.startWorker();
    await until(() => !isRunning(agent));
  });
});
