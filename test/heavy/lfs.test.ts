import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { lfsObjectPath } from '../../host/git/lfs.ts';
import { ACROSS_MACHINES, describeOn, testOn } from '../support/executors.ts';
import { git } from '../support/git.ts';
import { addLfsFile, lfsPointer } from '../support/lfs.ts';
import { sh, useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

describeOn(ACROSS_MACHINES)('LFS files on $executor', (subject) => {
  const localTest = testOn(subject, ['local']);
  const agent = sh('cat big.bin; touch big.bin; git status --porcelain');

  localTest('are fetched, and do not look modified', async () => {
    const remote = site.remote();
    addLfsFile(remote, 'large\n');
    const result = await site.run({ ...subject.on(site, remote), agent });
    expect([result.failure, await site.log(result.id)]).toEqual([undefined, 'large\n']);
  });

  localTest('outside a sparse checkout are neither fetched nor written', async () => {
    const remote = site.remote();
    const main = addLfsFile(remote, 'large\n');
    const [present, absent] = [lfsPointer('large\n').text, lfsPointer('nowhere').text];
    remote.commit(
      'refs/heads/main',
      { 'a/in, here/x.bin': present, 'a/above [1].bin': present, 'b/x.bin': absent },
      main,
    );
    const result = await site.run({
      repo: remote.path,
      sparse: ['a/in, here'],
      agent: sh('cat big.bin a/*.bin a/*/*; test ! -e b'),
    });
    expect([result.failure, result.snapshot?.fileCount, await site.log(result.id)]).toEqual([
      undefined,
      0,
      'large\n'.repeat(3),
    ]);
  });

  test('stay LFS files in a snapshot, in a workspace that is recreated from it, and where it is applied', async () => {
    const [remote, into] = [site.remote(), site.path()];
    addLfsFile(remote, 'large\n');
    git('/', 'clone', '--quiet', remote.path, into);
    const launch = await site.start({
      ...subject.on(site, remote),
      keep: 'never',
      agent: sh('touch big.bin; echo larger >new.bin'),
    });
    const { snapshot } = await launch.result();
    expect(snapshot?.files).toEqual([{ path: 'new.bin', status: 'added' }]);
    expect(`${git(snapshot?.repo, 'show', `${snapshot?.commit}:new.bin`)}\n`).toBe(lfsPointer('larger\n').text);

    await (await launch.resume({ agent: sh('cat big.bin new.bin') })).result();
    await launch.apply({ into });
    expect([await site.log(launch.id), readFileSync(join(into, 'new.bin'), 'utf8')]).toEqual([
      'large\nlarger\n',
      'larger\n',
    ]);
  });

  test('arrive with a sync, and are put back after a check', async () => {
    const remote = site.remote();
    const launch = await site.start({ ...subject.on(site, remote), agent: sh('touch work') });
    await launch.result();
    addLfsFile(remote, 'large\n');
    const check = { script: 'cat big.bin; echo changed | tee big.bin >new.bin' };
    const resumed = await launch.startResume({ sync: true, agent: sh('echo larger >new.bin'), check });
    const { failure, warnings, snapshot } = await resumed.result();
    expect([failure, warnings, snapshot?.fileCount]).toEqual([undefined, [], 2]);
    expect([await site.log(launch.id), (await launch.exec(['cat', 'big.bin', 'new.bin'])).stdout]).toEqual([
      'large\n',
      'large\nlarger\n',
    ]);
  });

  localTest('stay pointers when the request says so', async () => {
    const remote = site.remote();
    addLfsFile(remote, 'large\n');
    const result = await site.run({ ...subject.on(site, remote), agent, lfs: false });
    expect(await site.log(result.id)).toBe(lfsPointer('large\n').text);
  });

  localTest('that the remote lacks fail the launch', async () => {
    const remote = site.remote();
    addLfsFile(remote, 'large\n');
    rmSync(join(remote.path, 'lfs'), { recursive: true });
    expect((await site.run({ ...subject.on(site, remote), agent })).failure).toMatchObject({
      code: 'LFS_FAILED',
      step: 'fetchRef',
    });
  });
});

test('an LFS file comes from the cache the second time, unless it is damaged there', async () => {
  const remote = site.remote();
  addLfsFile(remote, 'large\n');
  const read = async () => site.log((await site.run({ repo: remote.path, agent: sh('cat big.bin') })).id);
  await read();
  writeFileSync(lfsObjectPath(site.home.lfsCache(remote.path), lfsPointer('large\n').oid), 'wrong\n');
  expect(await read()).toBe('large\n');
  rmSync(join(remote.path, 'lfs'), { recursive: true });
  expect(await read()).toBe('large\n');
});

test.each(['local', 'worktree'])(
  "an LFS file that a checkout lacks comes from the checkout's own remote, on %s",
  async (executor) => {
    const [remote, repo] = [site.remote(), site.path()];
    addLfsFile(remote, 'large\n');
    git('/', 'clone', '--quiet', remote.path, repo);
    const { id, failure } = await site.run({ repo, executor, agent: sh('cat big.bin') });
    expect([failure, await site.log(id)]).toEqual([undefined, 'large\n']);
  },
);
