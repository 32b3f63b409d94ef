import { existsSync, readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { expect, test } from '@jest/globals';
import { git } from '../support/git.ts';
import { sh, useSite, type Site } from '../support/site.ts';
import { isRunning, pidIn, until } from '../support/wait.ts';

const options = { env: { SLIPWAY_GATEWAY_TOKEN: 'the-token-of-the-fleet' }, timing: { heartbeat: '2s' } };
const one = useSite({ ...options, config: () => ({ maxLaunches: 5 }) });
const other = useSite({ ...options, taskQueue: one.taskQueue });
const hostIdOf = ({ home }: Site) => readFileSync(home.hostId, 'utf8').trim();
const statusOf = async (site: Site) => (await other.slipway.hosts()).find(({ id }) => id === hostIdOf(site));

test('hosts are listed, and one that is drained takes no launch until that is undone', async () => {
  await until(async () => (await one.slipway.hosts()).filter(({ version }) => version).length === 2);
  const drained = await one.cli(['hosts', 'drain', hostIdOf(other)]);
  expect(drained).toMatchObject({ exitCode: 0, stdout: expect.stringContaining('takes no new launches') });
  const { stdout } = await one.cli(['hosts']);
  expect(stdout).toMatch(
    new RegExp(`^${hostIdOf(one)} +\\S+ +up +\\d\\S+ +0/5 +[\\d.]+.B +\\d.* ago +local, worktree`, 'm'),
  );
  expect(stdout).toMatch(new RegExp(`^${hostIdOf(other)} +\\S+ +draining `, 'm'));
  const results = await Promise.all([1, 2, 3].map(() => one.run({ repo: one.remote().path })));
  expect(results.map(({ hostId }) => hostId)).toEqual([1, 2, 3].map(() => hostIdOf(one)));

  await expect(one.slipway.forgetHost(hostIdOf(other))).rejects.toThrow('is up, so it cannot be forgotten');
  await expect(one.slipway.drainHost(hostname())).rejects.toThrow('is the name of several hosts');
  await expect(one.slipway.forgetHost('0123456789ab')).rejects.toMatchObject({ code: 'HOST_NOT_FOUND' });
});

test('with no storage, a host that is down is named, and once it is forgotten its launches end and can be removed', async () => {
  const [repo, pidFile] = [one.remote().path, one.path()];
  const finished = await one.run({ repo, agent: sh('touch work') });
  const agent = sh(`touch work; echo $$ >'${pidFile}'; exec sleep 600`);
  const { id } = await one.slipway.launch({ repo, labels: { kind: 'lost' }, agent });
  expect((await one.slipway.drainHost(hostIdOf(other), { undo: true })).isDraining).toBe(false);
  await one.killWorker();
  const [launch, ended] = [other.slipway.get(id), other.slipway.get(finished.id)];
  // This one begins before anyone can know that the host is down.
  const waiting = ended.push().catch((error: unknown) => error);

  await until(async () => (await statusOf(one))?.state === 'down');
  const failures = await Promise.all(
    [ended.resume(), ended.rm({ force: true }), ended.diff()].map((it) => it.catch((error) => error)),
  );
  expect(failures).toMatchObject(
    ['NO_WORKER', 'NO_WORKER', 'GATEWAY_UNAVAILABLE'].map((code) => ({
      code,
      message: expect.stringContaining(`(${hostIdOf(one)}) is down. It was last seen at`),
      hint: expect.not.stringMatching(/token|tls/i),
    })),
  );

  expect((await launch.status()).warnings).toEqual([expect.stringContaining('is down')]);
  expect((await other.json(['hosts', 'forget', hostIdOf(one)])).value).toEqual({ id: hostIdOf(one), launches: [id] });
  const lost = {
    repo,
    labels: { kind: 'lost' },
    head: finished.head,
    failure: { code: 'HOST_LOST', step: 'awaitAgent' },
  };
  expect([await launch.result(), await waiting, await statusOf(one)]).toMatchObject([
    lost,
    { code: 'HOST_LOST' },
    undefined,
  ]);
  await expect(launch.resume()).rejects.toMatchObject({
    code: 'HOST_LOST',
    message: expect.stringContaining('no shared storage'),
  });
  await expect(launch.diff()).rejects.toThrow('no shared storage');
  expect((await other.slipway.gc({ dryRun: true })).kept).toEqual([]);
  expect((await other.slipway.list()).find((it) => it.id === id)).toMatchObject(lost);
  expect((await launch.rm()).warnings).toEqual([expect.stringContaining('Its host is gone')]);
  expect(await other.run({ id, repo })).toMatchObject({ state: 'completed', run: 1, hostId: hostIdOf(other) });

  await one.startWorker();
  await until(async () => !existsSync(one.home.launch(id)) && (await statusOf(one))?.state === 'up');
  const kept = git(
    finished.snapshot?.repo,
    'ls-tree',
    '--name-only',
    `refs/slipway/snapshots/${id}/host-${hostIdOf(one)}`,
  );
  expect([isRunning(await pidIn(pidFile)), kept]).toEqual([false, expect.stringContaining('work')]);
  expect(await ended.diff({ stat: true })).toContain('work');
});
