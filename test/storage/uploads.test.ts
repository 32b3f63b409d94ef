import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from '@jest/globals';
import { filesIn } from '../support/files.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { storedCheckpointWith } from '../support/storage.ts';
import { awaitFile, until } from '../support/wait.ts';

const site = useInProcessSite({
  timing: { checkpoint: '200ms' },
  config: () => ({ storage: { url: pathToFileURL(folder).href } }),
});
const folder = site.path('the storage');
const objectsOf = (id: string) => filesIn(join(folder, 'launches', id));
const readAll = (id: string) =>
  Object.keys(objectsOf(id)).map((path) => readFileSync(join(folder, 'launches', id, path), 'latin1'));
const bundlesOf = (id: string) => readAll(id).filter((text) => text.includes('# v2 git bundle'));
const sum = (sizes: number[]) => sizes.reduce((total, size) => total + size, 0);

test('a checkpoint uploads what has changed, launches share their history, and the end drops the checkpoints', async () => {
  const remote = site.remote();
  remote.commit('refs/heads/main', { 'large.txt': randomBytes(300_000).toString('hex') }, remote.main);
  const agent = sh(`head -c 300000 /dev/urandom >new.bin; seq 20000; touch first; ${awaitFile('end.log')}`);
  const launch = await site.slipway.launch({ repo: remote.path, agent });
  await storedCheckpointWith(site.home, launch.id, 'first');
  const before = objectsOf(launch.id);
  await launch.exec(['sh', '-c', 'echo more | tee -a large.txt new.bin; touch second']);
  await storedCheckpointWith(site.home, launch.id, 'second');
  const added = Object.entries(objectsOf(launch.id)).flatMap(([path, size]) => (path in before ? [] : [size]));
  expect([added.length > 0, sum(added) < 5000]).toEqual([true, true]);

  await launch.exec(['touch', 'end.log']).catch(() => undefined);
  expect(await launch.result()).toMatchObject({ storage: { isSafe: true, pending: [] }, warnings: [] });
  await until(() =>
    Promise.resolve(launch.id)
      .then(bundlesOf)
      .then(
        ({ length }) => length === 1,
        () => false,
      ),
  );

  const bases = filesIn(join(folder, 'repositories'));
  remote.commit('refs/heads/main', { 'later.txt': 'later' }, remote.git('rev-parse', 'main'));
  const next = await site.run({ repo: remote.path });
  expect([filesIn(join(folder, 'repositories')), sum(Object.values(objectsOf(next.id))) < 30_000]).toEqual([
    bases,
    true,
  ]);
});

test('a storage that is away fails nothing, the result says what is not safe, and uploads and removals catch up', async () => {
  const removed = await site.run({ repo: site.remote().path, agent: sh('echo to be removed') });
  // A file system that is not mounted leaves an empty folder.
  renameSync(folder, `${folder}.away`);
  mkdirSync(folder);

  const remote = site.remote();
  const result = await site.run({
    repo: remote.path,
    agent: sh('echo printed | tee work'),
    publish: { branch: 'out' },
  });
  expect(result).toMatchObject({ state: 'completed', storage: { isSafe: false, pending: ['record', 'work', 'log'] } });
  expect(result.warnings).toEqual([
    expect.stringMatching(/^Only this host has .* cannot be used: .* Mount the folder again/),
  ]);
  expect(remote.git('show', 'out:work')).toBe('printed');
  await site.slipway.get(removed.id).rm();

  expect(readdirSync(folder)).toEqual([]);
  renameSync(`${folder}.away`, folder);
  const has = (id: string, text: string) =>
    Promise.resolve(id)
      .then(readAll)
      .then(
        (all) => all.some((it) => it.includes(text)),
        () => undefined,
      );
  await until(async () => (await has(result.id, '"published"')) && (await has(removed.id, 'to be removed')) === false);
  await expect(site.slipway.get(removed.id).push()).rejects.toMatchObject({ code: 'LAUNCH_NOT_FOUND' });
});

test('what is deleted from the storage is uploaded again', async () => {
  const { id } = await site.run({ repo: site.remote().path, agent: sh('echo the first run | tee work') });
  for (const name of ['launches', 'repositories']) rmSync(join(folder, name), { recursive: true, maxRetries: 3 });
  const { storage } = await (await site.slipway.get(id).resume({ agent: sh('true') })).result();
  expect([
    storage?.isSafe,
    bundlesOf(id).length > 0,
    Object.keys(filesIn(join(folder, 'repositories'))).length,
  ]).toEqual([true, true, 1]);
  expect(readAll(id).some((text) => text.includes('"text":"the first run'))).toBe(true);
});

test('rm keeps the snapshot there as it does on the host, and gc --snapshots leaves nothing', async () => {
  const { id } = await site.run({ repo: site.remote().path, agent: sh('echo some output | tee work') });
  await site.slipway.get(id).rm({ force: true });
  expect([bundlesOf(id).length > 0, readAll(id).some((text) => text.includes('some output'))]).toEqual([true, false]);

  for (const other of readdirSync(site.home.launches)) await site.slipway.get(other).rm({ force: true });
  const before = [objectsOf(id), filesIn(join(folder, 'repositories'))];
  await site.slipway.gc({ snapshots: true });
  await site.slipway.gc({ snapshots: true, olderThan: '0s', dryRun: true });
  expect([objectsOf(id), filesIn(join(folder, 'repositories'))]).toEqual(before);
  expect((await site.slipway.gc({ snapshots: true, olderThan: '0s' })).kept).toEqual([]);
  expect(filesIn(folder)).toEqual({ 'slipway-storage': 0 });
});
