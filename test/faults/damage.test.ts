import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, readdirSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { cloneWith, launchThatRan } from '../support/checkouts.ts';
import { startForge } from '../support/forge.ts';
import { finished } from '../support/gate.ts';
import { git } from '../support/git.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { awaitFile, pidIn } from '../support/wait.ts';

const site = useInProcessSite();

/** Replaces the file, which may be a hard link that another repository shares. */
function emptyLooseObject(gitDir: string, id: string): void {
  const path = join(gitDir, 'objects', id.slice(0, 2), id.slice(2));
  rmSync(path);
  writeFileSync(path, '');
}

describe('a snapshot store', () => {
  test('that was deleted is made again by the resume that the hint advises', async () => {
    const { launch, result } = await finished(site, { repo: site.remote().path }, 'echo work >work.txt');
    rmSync(result.snapshot?.repo ?? '', { recursive: true });
    await expect(launch.diff()).rejects.toMatchObject({ code: 'NO_SNAPSHOT' });
    expect((await (await launch.resume({ agent: sh(':') })).result()).failure).toBeUndefined();
    expect(await launch.diff()).toContain('+work');
  });

  test('with a truncated pack sets that aside, and keeps the snapshots that can be read', async () => {
    const repo = site.remote().path;
    const { launch, result } = await finished(site, { repo, keep: 'never' }, 'echo earlier >work.txt');
    const store = result.snapshot?.repo ?? '';
    // With these marks gone, the store has one pack, which it does not share with the mirror.
    execFileSync('sh', ['-c', 'rm objects/pack/*.keep'], { cwd: store });
    git(store, 'repack', '-adq');
    const pack = join(
      store,
      'objects/pack',
      readdirSync(join(store, 'objects/pack')).find((name) => name.endsWith('.pack')) ?? '',
    );
    chmodSync(pack, 0o600);
    truncateSync(pack, statSync(pack).size - 10);

    const later = await finished(site, { repo }, 'echo later >work.txt');
    expect(later.result.warnings).toEqual([expect.stringContaining(join(store, 'damaged'))]);
    expect([await later.launch.diff(), await launch.diff()]).toEqual([
      expect.stringContaining('+later'),
      expect.stringContaining('+earlier'),
    ]);
    expect(git(store, 'fsck', '--no-dangling')).toBe('');
  });

  test('with a damaged pack that it shares with the mirror gets that history from origin again', async () => {
    const repo = site.remote().path;
    const { launch, result } = await finished(site, { repo, keep: 'never' }, 'echo work >work.txt');
    const packs = join(result.snapshot?.repo ?? '', 'objects/pack');
    const [kept = ''] = readdirSync(packs).filter((name) => name.endsWith('.keep'));
    const pack = join(packs, kept.replace(/keep$/, 'pack'));
    chmodSync(pack, 0o600);
    truncateSync(pack, 20);
    expect(await launch.diff()).toContain('+work');
  });

  test('that has lost a snapshot is not said by rm to keep it', async () => {
    const { launch, result } = await finished(site, { repo: site.remote().path }, 'echo work >work.txt');
    rmSync(result.snapshot?.repo ?? '', { recursive: true });
    await expect(launch.rm()).rejects.toMatchObject({ hint: expect.stringContaining('the only copy') });
    const { snapshot, warnings } = await launch.rm({ force: true });
    expect([snapshot, warnings]).toEqual([undefined, [expect.stringContaining('snapshot was missing')]]);
  });

  test('whose repair was interrupted loses no snapshot', async () => {
    const { launch, result } = await finished(site, { repo: site.remote().path, keep: 'never' }, 'echo work >work.txt');
    const store = result.snapshot?.repo ?? '';
    git(store, 'repack', '-adq');
    execFileSync(
      'sh',
      ['-ec', 'mkdir -p damaged/unrecovered; mv objects/pack/*.pack damaged/unrecovered; rm -f objects/pack/*'],
      { cwd: store },
    );
    expect(await launch.diff()).toContain('+work');
  });

  test('with a damaged copy of a new file has a good one before `keep: never` removes the workspace', async () => {
    const repo = site.remote().path;
    const { result } = await finished(site, { repo }, 'echo same >work.txt');
    const store = result.snapshot?.repo ?? '';
    emptyLooseObject(store, git(store, 'rev-parse', `${result.snapshot?.commit}:work.txt`));
    const { snapshot, workspaceRemoved } = (await finished(site, { repo, keep: 'never' }, 'echo same >again.txt'))
      .result;
    expect([workspaceRemoved, git(store, 'show', `${snapshot?.commit}:again.txt`)]).toEqual([true, 'same']);
  });
});

test('diff says so if the workspace of a running launch was deleted', async () => {
  const pid = site.path();
  const launch = await site.slipway.launch({ repo: site.remote().path, agent: sh(`echo $$ >'${pid}'; sleep 999`) });
  await pidIn(pid);
  rmSync(site.home.workspace(launch.id), { recursive: true, maxRetries: 5 });
  await expect(launch.diff()).rejects.toMatchObject({ code: 'NO_WORKSPACE' });
  expect((await launch.stop()).state).toBe('stopped');
});

test('a web page in place of a repository is not taken for an empty one', async () => {
  const forge = await startForge(site.remotes, {
    intercept: (_, response) => Boolean(response.writeHead(200, { 'content-type': 'text/html' }).end('')),
  });
  const { failure } = await site.run({ repo: `${forge.url}/app.git` }).finally(forge.close);
  expect(failure).toMatchObject({ code: 'CLONE_FAILED', message: expect.stringContaining('a web page') });
});

test.each(['local', 'worktree'])('rm keeps commits that it cannot read, on %s', async (executor) => {
  const remote = site.remote();
  const repo = executor === 'local' ? remote.path : cloneWith(remote, site.path());
  const script = 'git switch -qc side; git commit -qm one --allow-empty; git commit -qm two --allow-empty';
  const { launch, result } = await finished(
    site,
    { repo, executor },
    `${script}; ${executor === 'local' ? 'git switch -q -' : 'git switch -q --detach; git branch -qD side'}`,
  );
  const { workspace = '' } = result;
  const gitDir = git(workspace, 'rev-parse', '--path-format=absolute', '--git-common-dir');
  emptyLooseObject(gitDir, git(workspace, 'rev-parse', executor === 'local' ? 'side^' : 'HEAD^'));
  await expect(launch.rm()).rejects.toThrow();
  expect(existsSync(workspace)).toBe(true);
  expect((await launch.rm({ force: true })).removed).toBe(true);
});

test('rm keeps a commit that only a tag reaches', async () => {
  const remote = site.remote();
  remote.git('tag', 'released', remote.pr);
  await (await launchThatRan(site, { repo: remote.path }, 'git tag here')).rm();
  const script = 'git switch -q --detach; git commit -qm work --allow-empty; git tag my/work; git switch -q -';
  await expect((await launchThatRan(site, { repo: remote.path }, script)).rm()).rejects.toMatchObject({
    code: 'UNSAVED_WORK',
  });
});

describe('gc', () => {
  const site = useInProcessSite();

  test('keeps a launch that got new work after gc had planned to remove it', async () => {
    const [repo, pid, release] = [site.remote().path, site.path(), site.path()];
    await launchThatRan(site, { repo, id: 'a-first', cleanup: `echo $$ >'${pid}'; ${awaitFile(release)}` }, ':');
    const second = await launchThatRan(site, { repo, id: 'b-second', keep: 'never' }, ':');
    const collecting = site.slipway.gc({ olderThan: '0s' });
    await pidIn(pid);
    await (await second.resume({ agent: sh('echo new >new.txt') })).result();
    writeFileSync(release, '');
    expect(await collecting).toMatchObject({ removed: ['a-first'], kept: [{ id: 'b-second' }] });
    expect(await second.diff()).toContain('+new');
  });

  test('goes on after a stop of one removal, and after a store that cannot be read', async () => {
    const [repo, pid] = [site.remote().path, site.path()];
    const slow = await launchThatRan(
      site,
      { repo, id: 'c-slow', cleanup: `test -e '${pid}' || { echo $$ >'${pid}'; sleep 999; }` },
      ':',
    );
    await launchThatRan(site, { repo, id: 'd-next' }, ':');
    mkdirSync(join(site.home.snapshotStores, '0-broken.git'));
    const collecting = site.slipway.gc({ olderThan: '0s', snapshots: true });
    await pidIn(pid);
    expect((await slow.stop()).warnings).toEqual(['Its removal was stopped.']);
    const { removed, kept, snapshots } = await collecting;
    expect([removed.at(-1), kept.map(({ id }) => id), snapshots.join()]).toEqual([
      'd-next',
      ['c-slow', 'snapshots/0-broken.git'],
      expect.stringContaining('/d-next/'),
    ]);
  });

  test('keeps a launch whose work is only in the snapshot from before its setup', async () => {
    const launch = await launchThatRan(site, { repo: site.remote().path }, ':');
    await launch.exec(sh('echo by hand >mine.txt').command);
    await (await launch.resume({ setup: 'git clean -fdq' })).result();
    const { kept } = await site.slipway.gc({ olderThan: '0s' });
    expect(kept).toContainEqual({ id: launch.id, reason: expect.stringContaining('Setup may have undone work') });
  });
});
