import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, rmdirSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { cloneWith, filesOf, launchThatRan } from '../support/checkouts.ts';
import { describeOn, ON_HOST } from '../support/executors.ts';
import { busyCheckout, git, stateOf } from '../support/git.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { linesOf } from '../support/wait.ts';

const MEGABYTE = 1024 * 1024;
const disk = mkdtempSync(join(tmpdir(), 'slipway-disk-'));
beforeAll(() => {
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=32m', 'tmpfs', disk]);
});
afterAll(() => {
  execFileSync('umount', ['--lazy', disk]);
  rmdirSync(disk);
});

const site = useInProcessSite();
const siteOnDisk = useInProcessSite({
  env: { SLIPWAY_HOME: join(disk, 'home') },
  config: () => ({ minFreeDisk: '1MB' }),
});
const onDisk = () => join(disk, site.id('checkout'));

describeOn(ON_HOST)('with the checkout on another file system than SLIPWAY_HOME, on $executor', ({ executor }) => {
  test('apply works, to the working files and as a commit', async () => {
    const remote = site.remote();
    const into = cloneWith(remote, onDisk());
    const launch = await launchThatRan(site, { repo: executor === 'worktree' ? into : remote.path, executor });
    await launch.apply({ into, uncommitted: true });
    expect(git(into, 'status', '--porcelain')).toBe('?? new.txt');
    rmSync(join(into, 'new.txt'));
    await launch.apply({ into });
    expect([git(into, 'show', 'HEAD:new.txt'), git(into, 'status', '--porcelain')]).toEqual(['new', '']);
    expect(git(into, 'fsck', '--no-dangling')).toBe('');
  });
});

test('on another file system, a worktree starts from uncommitted work, and is restored from its snapshot', async () => {
  const repo = busyCheckout(cloneWith(site.remote(), onDisk()));
  const launch = await launchThatRan(site, { repo, executor: 'worktree', dirty: true, keep: 'never' });
  const { failure } = await (await launch.resume({ agent: sh('cat untracked.txt new.txt') })).result();
  expect([failure, await site.log(launch.id)]).toEqual([undefined, 'untracked\nnew\n']);
});

describe.each([
  ["the checkout's disk", site],
  ['the disk of both the checkout and SLIPWAY_HOME', siteOnDisk],
])('when %s is full', (_, site) => {
  test.each([{}, { uncommitted: true }])(
    'apply with %j changes nothing, and works once there is space',
    async (how) => {
      const remote = site.remote();
      const into = busyCheckout(cloneWith(remote, onDisk()));
      // The large file packs into a few kilobytes, so the disk fills only when files are written.
      const script = 'echo b >a.txt; mkdir b; touch b/new; yes | head -c 4000000 >large; echo z >z.txt';
      const launch = await launchThatRan(site, { repo: remote.path, keep: 'never' }, script);
      const look = () => [{ ...stateOf(into), diff: git(into, '--no-optional-locks', 'diff') }, filesOf(into)];
      const before = look();
      const { bavail, bsize } = statfsSync(disk);
      const filler = join(disk, 'filler');
      writeFileSync(filler, Buffer.alloc(bavail * bsize - 2 * MEGABYTE));
      try {
        await expect(launch.apply({ into, ...how })).rejects.toMatchObject({
          code: 'DISK_FULL',
          message: expect.stringMatching(/read-tree.*Nothing was changed/),
        });
        expect(look()).toEqual(before);
      } finally {
        rmSync(filler);
      }
      expect((await launch.apply({ into, ...how })).fileCount).toBe(4);
      expect([linesOf(join(into, 'z.txt')), readdirSync(join(site.home.root, 'applies'))]).toEqual([['z'], []]);
    },
  );
});

test('a disk with no space at all is left with no lock', async () => {
  const remote = site.remote();
  const into = cloneWith(remote, onDisk());
  const launch = await launchThatRan(site, { repo: remote.path });
  const verify = `cat /dev/zero >'${disk}/filler' || true`;
  const failure = await launch.apply({ into, verify }).catch((error) => error);
  rmSync(join(disk, 'filler'));
  expect(failure).toMatchObject({ code: 'DISK_FULL', message: expect.stringContaining('Nothing was changed') });
  expect([existsSync(join(into, '.git/index.lock')), git(into, 'status', '--porcelain')]).toEqual([false, '']);
});
