import { existsSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { freePort } from '../../cli/stack/server.ts';
import type { Launch } from '../../client/index.ts';
import { slowTest } from '../support/executors.ts';
import { writeFiles } from '../support/git.ts';
import { sh, useSite } from '../support/site.ts';
import { awaitFile, until } from '../support/wait.ts';

const waits = (launch: Launch) => until(async () => (await launch.status()).waiting);

describe('a host', () => {
  let port = 0;
  const settings = () => ({ monitor: { port }, timing: { drain: '1m' } });
  const site = useSite({ timing: { drain: '1m' }, config: async () => ((port = await freePort()), settings()) });
  const monitor = (path: string) => fetch(`http://127.0.0.1:${port}${path}`);
  const restartWith = async (more: object) => {
    await site.killWorker();
    writeFiles(site.home.root, { 'config.yaml': JSON.stringify({ ...settings(), ...more }) });
    await site.startWorker();
  };

  test('counts its launches, steps, cache hits and agents, and logs lines that name the launch', async () => {
    const repo = site.remote().path;
    const { id } = await site.run({ repo, pr: 8 });
    const running = await site.slipway.launch({ repo, agent: sh('exec sleep 600') });
    expect((await (await monitor('/metrics')).text()).split('\n')).toEqual(
      expect.arrayContaining([
        'slipway_launches_total{outcome="failed",code="REF_NOT_FOUND",executor="local"} 1',
        'slipway_step_seconds_count{step="clone"} 2',
        'slipway_cache_lookups_total{cache="mirror",result="miss"} 1',
        'slipway_cache_lookups_total{cache="mirror",result="hit"} 1',
        'slipway_running_agents 1',
      ]),
    );
    expect(await (await monitor('/health')).json()).toMatchObject({ status: 'ok', launches: 1 });
    await running.stop();
    expect(await (await monitor('/metrics')).text()).toContain('slipway_running_agents 0');
    const lines = site.workerLog().trim().split('\n');
    expect(lines.map((line) => JSON.parse(line))).toContainEqual(
      expect.objectContaining({ level: 'INFO', launch: id, step: 'fetchRef', code: 'REF_NOT_FOUND' }),
    );
  });

  test('that is told to stop takes nothing new, and sees a launch in hand through to its agent', async () => {
    const remote = site.remote();
    const inHand = await site.start({ repo: remote.path, pr: 9, timeouts: { ref: '2m' }, agent: sh('exec sleep 600') });
    for await (const { step } of inHand.watch()) if (step === 'fetchRef') break;
    const stopping = site.killWorker('SIGTERM');
    await until(async () => (await monitor('/health')).status === 503);
    const late = await site.start({ repo: remote.path });
    expect(await waits(late)).toContain('is shutting down');
    remote.commit('refs/pull/9/head', { late: '' }, remote.main);
    await stopping;
    expect(site.workerLog()).not.toContain('"level":"ERROR"');
    expect((await inHand.status()).state).toBe('running');
    expect(existsSync(site.home.launch(late.id))).toBe(false);

    await site.startWorker();
    expect([(await late.result()).state, (await inHand.stop()).agent]).toEqual(['completed', { signal: 'SIGTERM' }]);
  });

  test('takes nothing while its disk is short, nor more than maxLaunches with those from before its restart', async () => {
    const repo = site.remote().path;
    const running = await site.slipway.launch({ repo, agent: sh('exec sleep 600') });
    await site.slipway.warm({ repo, warm: { script: ': another' } });
    await restartWith({ minFreeDisk: '900TB', spares: { max: 1 } });
    const first = await site.start({ repo });
    expect(await waits(first)).toContain('minFreeDisk of 900TB');
    await expect(site.slipway.warm({ repo, warm: { script: 'true' } })).rejects.toMatchObject({ code: 'DISK_FULL' });
    expect((await site.slipway.gc({ olderThan: '0s', dryRun: true })).spares).toHaveLength(1);
    await restartWith({ maxLaunches: 1 });
    const second = await site.start({ repo });
    expect(await waits(second)).toContain('maxLaunches of 1');
    await running.stop();
    expect((await Promise.all([first.result(), second.result()])).map(({ state }) => state)).toEqual([
      'completed',
      'completed',
    ]);
  });

  test('that is being retired does not come to own a launch which is stopped while it waits', async () => {
    const waitUnder = async (settings: object) => {
      await restartWith(settings);
      const launch = await site.start({ repo: site.remote().path });
      await waits(launch);
      return launch;
    };
    for (const launch of [await waitUnder({ minFreeDisk: '900TB' }), await waitUnder({ maxLaunches: 0 })])
      expect([(await launch.stop()).state, existsSync(site.home.launch(launch.id))]).toEqual(['stopped', false]);
  });

  slowTest('that takes no launch makes spares only when it is asked to', async () => {
    const [recipe, go] = [{ repo: site.remote().path, warm: { script: ': on request' } }, site.path()];
    await restartWith({ spares: { count: 0 } });
    const running = await site.slipway.launch({ ...recipe, agent: sh(awaitFile(go)) });
    await restartWith({ maxLaunches: 0 });
    writeFileSync(go, '');
    expect((await running.result()).state).toBe('completed');
    expect(await site.slipway.warm(recipe)).toMatchObject([{ ready: 1, made: 1 }]);
  });

  test('does not open its gateway to the network without TLS', async () => {
    const home = site.path();
    writeFiles(home, { 'config.yaml': 'gateway: { host: 0.0.0.0 }\nminFreeDisk: 2 GiB\n' });
    const { stderr } = await site.cli(['worker'], { env: { SLIPWAY_HOME: home } });
    expect(stderr).toMatch(/^INVALID_CONFIG: .*gateway\.host is not loopback/);
  });
});
