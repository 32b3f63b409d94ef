import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { launchThatRan } from '../support/checkouts.ts';
import { git } from '../support/git.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { awaitFile, pidIn } from '../support/wait.ts';

const site = useInProcessSite({ config: () => ({ logs: { maxSize: '50kB' } }) });
const objectsIn = (store: string | undefined) =>
  git(store, 'cat-file', '--batch-all-objects', '--batch-check').split('\n');

test('a huge file fails the snapshot by its name, and the workspace stays for another', async () => {
  const agent = sh(`echo work >work.txt; perl -e 'open F, ">disk.img"; truncate F, 100e9'`);
  const launch = await site.start({ repo: site.remote().path, keep: 'never', agent });
  expect((await launch.result()).failure).toMatchObject({
    code: 'SNAPSHOT_FAILED',
    message: expect.stringContaining('over the limit of 10GB. The largest: disk.img (100GB)'),
    hint: expect.stringContaining('snapshots.maxSize'),
  });
  await expect(launch.diff()).rejects.toThrow('disk.img');
  await expect(launch.rm()).rejects.toMatchObject({ code: 'UNSAVED_WORK' });
  await launch.exec(['rm', 'disk.img']);
  expect((await launch.snapshot()).snapshot.files).toEqual([{ path: 'work.txt', status: 'added' }]);
});

describe('with a deadline', () => {
  const site = useInProcessSite({ timing: { snapshot: '1s' }, config: () => ({ snapshots: { maxSize: '1TB' } }) });

  test('a snapshot that takes too long fails, and the workspace stays', async () => {
    const agent = sh(`perl -e 'open F, ">disk.img"; truncate F, 100e9'`);
    const { failure, workspace = '' } = await site.run({ repo: site.remote().path, keep: 'never', agent });
    expect(failure).toMatchObject({ code: 'SNAPSHOT_FAILED', message: expect.stringContaining('timing.snapshot, 1s') });
    expect(existsSync(join(workspace, 'disk.img'))).toBe(true);
  });
});

test('a log keeps the start and the end of long output, and says what was cut', async () => {
  const { id } = await launchThatRan(site, { repo: site.remote().path, setup: 'echo set up' }, 'seq 1000000');
  const log = await site.log(id);
  expect(statSync(site.home.log(id)).size).toBeLessThan(51_000);
  expect([log.slice(0, 11), log.slice(-15)]).toEqual(['set up\n1\n2\n', '999999\n1000000\n']);
  expect(log.match(/^slipway: .*/gm)).toEqual([
    expect.stringContaining('limit of 50KB'),
    expect.stringMatching(/ \d(?:\.\d)?MB of the log was cut/),
  ]);
});

test('a record does not grow with the outputs of earlier runs, whose logs stay', async () => {
  const launch = await launchThatRan(
    site,
    { repo: site.remote().path, outputs: ['out.txt'] },
    'echo ran; yes | head -c 100000 >out.txt',
  );
  const sizes = [];
  for (let run = 0; run < 3; run++) {
    await (await launch.resume()).result();
    sizes.push(readFileSync(site.home.record(launch.id)).length);
  }
  expect(sizes[2] - sizes[1]).toBeLessThan(10_000);
  expect(await site.log(launch.id)).toBe('ran\n'.repeat(4));
});

test('a live diff adds nothing to the snapshot store', async () => {
  const [repo, pid, release] = [site.remote().path, site.path(), site.path()];
  const launch = await site.start({
    repo,
    agent: sh(`echo passing >passing.txt; echo $$ >'${pid}'; ${awaitFile(release)}; rm passing.txt`),
  });
  await pidIn(pid);
  expect(await launch.diff()).toContain('+passing');
  writeFileSync(release, '');
  const { snapshot } = await launch.result();
  expect(objectsIn(snapshot?.repo).filter((line) => line.endsWith(' blob 8'))).toEqual([]);
});

describe('gc with snapshots', () => {
  const site = useInProcessSite();

  test('frees the space of those that it drops, and of no other', async () => {
    const repo = site.remote().path;
    const dropped = await launchThatRan(site, { repo }, 'head -c 123456 /dev/urandom >large');
    const kept = await launchThatRan(site, { repo }, 'echo kept >kept.txt');
    const { snapshot } = await dropped.rm({ force: true });
    const largeFiles = () => objectsIn(snapshot?.repo).filter((line) => line.endsWith(' blob 123456'));
    expect(largeFiles()).toHaveLength(1);
    expect((await site.slipway.gc({ olderThan: '0s', snapshots: true })).snapshots).toEqual([snapshot?.ref]);
    expect([largeFiles(), await kept.diff()]).toEqual([[], expect.stringContaining('+kept')]);
  });
});
