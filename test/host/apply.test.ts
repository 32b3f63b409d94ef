import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { describeOn, EACH_KIND, ON_HOST, testOn } from '../support/executors.ts';
import { busyCheckout, git, stateOf, writeFiles } from '../support/git.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { awaitFile, linesOf } from '../support/wait.ts';

const site = useInProcessSite();

function checkout(remote = site.remote()): string {
  const repo = site.path('checkout');
  git('/', 'clone', '--quiet', remote.path, repo);
  return repo;
}

async function finished(repo: string, script: string, more = {}) {
  const launch = await site.start({ repo, agent: sh(script), ...more });
  return { launch, ...(await launch.result()) };
}

function commit(repo: string, files: Record<string, string>): void {
  writeFiles(repo, files);
  git(repo, 'add', ...Object.keys(files));
  git(repo, 'commit', '--message', 'Meanwhile', ...Object.keys(files));
}

describeOn(EACH_KIND)('on $executor', (subject) => {
  const hostTest = testOn(subject, ON_HOST);
  const { executor } = subject;
  hostTest(
    "apply makes one commit under the user's name, on a branch that has moved on, and its files move with it",
    async () => {
      const repo = checkout();
      commit(repo, { list: '1\n2\n3\n4\n5\n' });
      const { launch, workspace = '' } = await finished(
        repo,
        'echo 6 >>list; git commit -qam Six; rm a.txt; touch new',
        {
          executor,
        },
      );
      commit(repo, { list: '0\n1\n2\n3\n4\n5\n' });
      const [tip, status] = [git(repo, 'rev-parse', 'HEAD'), git(busyCheckout(repo), 'status', '--porcelain')];
      await expect(launch.rm()).rejects.toMatchObject({
        code: 'UNSAVED_WORK',
        message: expect.stringContaining(workspace),
        hint: expect.stringContaining('slipway apply'),
      });

      const applied = await launch.apply({
        message: 'Take $(it)',
        verify: 'test "$(cat list | wc -l)" -eq 7 && git log -1',
      });
      expect(applied).toMatchObject({
        into: repo,
        branch: 'main',
        commit: git(repo, 'rev-parse', 'HEAD'),
        fileCount: 3,
      });
      expect(git(repo, 'log', '-1', '--format=%P %an <%ae> %cn %s')).toBe(
        `${tip} Test User <user@example.com> Test User Take $(it)`,
      );
      expect([
        linesOf(join(repo, 'list')).join(''),
        git(repo, 'status', '--porcelain'),
        git(repo, 'fsck', '--no-dangling'),
      ]).toEqual(['0123456', status, '']);

      expect(await launch.apply()).toMatchObject({ fileCount: 0 });
      const { snapshot, branchKept } = await launch.rm();
      expect([existsSync(workspace), branchKept, git(snapshot?.repo, 'rev-parse', snapshot?.ref ?? '')]).toEqual([
        false,
        executor === 'worktree',
        snapshot?.commit,
      ]);
    },
  );

  test('rm runs the cleanup script, frees the id, and is as careful of commits as of files', async () => {
    const [repo, id, seen] = [checkout(), site.id(), site.path()];
    const cleanup = `pwd >>'${seen}'; test -e '${seen}.ok'`;
    const { launch, workspace = '' } = await finished(repo, 'touch ignored.log', { id, executor, cleanup });
    await expect(launch.rm()).rejects.toMatchObject({ code: 'CLEANUP_FAILED' });
    expect([(await launch.status()).state, existsSync(workspace)]).toEqual(['completed', true]);
    writeFileSync(`${seen}.ok`, '');
    expect(await launch.rm()).toMatchObject({ removed: true, branchKept: false });
    expect([linesOf(seen), existsSync(workspace), existsSync(site.home.launch(id))]).toEqual([
      [workspace, workspace],
      false,
      false,
    ]);
    await expect(launch.status()).rejects.toMatchObject({ code: 'LAUNCH_NOT_FOUND' });

    const again = await finished(repo, 'git switch -q --detach; git commit -qm Mine --allow-empty', {
      id,
      executor,
      cleanup: 'false',
    });
    await expect(again.launch.rm()).rejects.toMatchObject({
      code: 'UNSAVED_WORK',
      message: expect.stringContaining('commits'),
    });
    expect((await again.launch.rm({ force: true })).warnings).toEqual([expect.stringContaining('cleanup script')]);
    expect([existsSync(workspace), git(repo, 'branch')]).toEqual([false, '* main']);
  });
});

describe('apply', () => {
  test('changes nothing on a conflict, a failed check, or work in its way', async () => {
    const repo = checkout();
    const { launch } = await finished(repo, 'echo theirs >README.md; touch new.log; git add -f new.log');
    const refused = async (options: object, failure: object) => {
      // Git may refresh the times in the index, which nobody sees.
      const look = () => ({
        ...stateOf(repo),
        index: git(repo, 'ls-files', '--stage'),
        refs: git(repo, 'for-each-ref'),
      });
      const before = look();
      await expect(launch.apply(options)).rejects.toMatchObject(failure);
      expect(look()).toEqual(before);
    };
    await refused({ verify: 'cat README.md; false' }, { code: 'VERIFY_FAILED', output: 'theirs' });
    await refused(
      { onto: 'nowhere' },
      { code: 'APPLY_FAILED', message: expect.stringContaining('no branch "nowhere"') },
    );
    const moved = launch.apply({ verify: `git -C '${repo}' commit -qm Meanwhile --allow-empty` });
    await expect(moved).rejects.toMatchObject({
      code: 'APPLY_FAILED',
      message: expect.stringContaining('moved while'),
    });

    writeFiles(repo, { 'new.log': 'ignored, and mine' });
    await refused({}, { code: 'APPLY_CONFLICT', message: expect.stringContaining('in the way: new.log') });
    git(repo, 'clean', '-fX');
    writeFiles(repo, { 'README.md': 'mine\n' });
    await refused({}, { code: 'APPLY_CONFLICT', message: expect.stringContaining('in the way: README.md') });
    await refused({ uncommitted: true }, { code: 'APPLY_CONFLICT', message: expect.stringContaining('in README.md') });
    commit(repo, { 'README.md': 'mine\n' });
    await refused({}, { code: 'APPLY_CONFLICT', hint: expect.stringContaining('git cherry-pick') });
  });

  test('with `uncommitted` merges into the working files, and leaves the index and HEAD', async () => {
    const repo = checkout();
    commit(repo, { list: '1\n2\n3\n4\n5\n' });
    const { launch } = await finished(repo, 'echo 6 >>list; rm a.txt; touch new');
    writeFiles(busyCheckout(repo), { list: '0\n1\n2\n3\n4\n5\n' });
    const { index, head } = stateOf(repo);
    expect(await launch.apply({ uncommitted: true, verify: 'test -e untracked.txt -a -e new' })).toMatchObject({
      fileCount: 3,
    });
    expect([
      linesOf(join(repo, 'list')).join(''),
      existsSync(join(repo, 'a.txt')),
      existsSync(join(repo, 'new')),
    ]).toEqual(['0123456', false, true]);
    expect(stateOf(repo)).toMatchObject({ index, head });
  });

  test("onto a branch that is not checked out takes only the agent's work, in turns, and after a resume only what is new", async () => {
    const remote = site.remote();
    const into = busyCheckout(checkout(remote));
    git(into, 'branch', 'fixes');
    const before = stateOf(into);
    const launches = await Promise.all(
      ['x', 'y', 'z'].map((name) => finished(remote.path, `echo 1 >${name}`, { pr: 7 })),
    );
    await Promise.all(launches.map(({ launch }) => launch.apply({ into, onto: 'fixes' })));
    expect([
      git(into, 'diff', '--name-only', 'main', 'fixes'),
      git(into, 'rev-list', '--count', 'main..fixes'),
    ]).toEqual(['x\ny\nz', '3']);

    const launch = await launches[0]?.launch.resume({ agent: sh('echo 2 >x') });
    await launch?.result();
    await launch?.apply({ into, onto: 'fixes' });
    expect([git(into, 'show', 'fixes:x'), stateOf(into)]).toEqual(['2', before]);
  });

  test('never overwrites an ignored file inside or above a path that it adds', async () => {
    const repo = checkout();
    commit(repo, { 'cfg/c': '' });
    const { launch } = await finished(
      repo,
      'mv cfg config; ln -s config cfg; mkdir cache.log; touch cache.log/k; git add -f cache.log',
    );
    writeFiles(repo, { 'cfg/.env': 'mine', 'cache.log': 'mine' });
    await expect(launch.apply()).rejects.toMatchObject({
      code: 'APPLY_CONFLICT',
      message: expect.stringContaining('cache.log, cfg/.env'),
    });
    git(repo, 'clean', '-fX');
    expect((await launch.apply()).fileCount).toBe(4);
  });

  test.each([{ uncommitted: true }, {}])(
    'with %j takes back what a resume took back, even after an amend',
    async (options) => {
      const repo = checkout();
      const { launch, workspace = '' } = await finished(repo, 'touch new; echo b >a.txt');
      await launch.apply(options);
      if (!options.uncommitted) git(repo, 'commit', '--amend', '--message', 'Better');
      writeFiles(workspace, { 'by-hand': '' });
      await expect(launch.rm()).rejects.toMatchObject({ hint: expect.stringContaining('changed since its snapshot') });
      await (await launch.resume({ agent: sh('rm new; echo a >a.txt') })).result();
      await launch.apply(options);
      expect([existsSync(join(repo, 'new')), existsSync(join(repo, 'by-hand')), linesOf(join(repo, 'a.txt'))]).toEqual([
        false,
        true,
        ['a'],
      ]);
    },
  );

  test("does not put the work into a repository that is merely the caller's current folder", async () => {
    const { launch } = await finished(site.remote().path, 'touch new');
    await expect(launch.apply({ current: checkout() })).rejects.toMatchObject({
      code: 'APPLY_FAILED',
      message: expect.stringContaining('shares no history'),
    });
  });
});

test('apply, diff and rm say so when a launch is running, unknown, or has no snapshot', async () => {
  const [repo, release] = [checkout(), site.path()];
  const running = await site.slipway.launch({ repo, agent: sh(awaitFile(release)) });
  const [unknown, { launch: failed }] = [site.slipway.get(site.id()), await finished(repo, ':', { pr: 8 })];
  const calls = [
    running.apply(),
    running.rm({ force: true }),
    unknown.apply(),
    unknown.diff(),
    unknown.rm(),
    failed.apply(),
    failed.diff(),
  ];
  const codes = await Promise.all(calls.map((call) => call.catch((error) => error.code)));
  expect(codes).toEqual([
    ...Array(2).fill('LAUNCH_RUNNING'),
    ...Array(3).fill('LAUNCH_NOT_FOUND'),
    ...Array(2).fill('NO_SNAPSHOT'),
  ]);
  writeFileSync(release, '');
  await running.result();

  writeFileSync(site.home.record(running.id), 'broken');
  await expect(running.rm()).rejects.toMatchObject({ code: 'RECORD_UNREADABLE' });
  await running.rm({ force: true });
  expect(existsSync(site.home.workspace(running.id))).toBe(false);
});
