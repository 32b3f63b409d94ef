import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { busyCheckout, git, stateOf, writeFiles } from '../support/git.ts';
import { sh, useInProcessSite, type Draft } from '../support/site.ts';

const site = useInProcessSite();

function checkout(remote = site.remote()) {
  const repo = site.path('checkout');
  git('/', 'clone', '--quiet', remote.path, repo);
  return repo;
}
const run = (draft: Draft) => site.run({ executor: 'worktree', ...draft });

test("a worktree starts from the checkout's HEAD, needs no origin, gets .env, and disturbs nothing", async () => {
  const repo = checkout();
  git(repo, 'remote', 'remove', 'origin');
  git(repo, 'switch', '--create', 'topic');
  git(repo, 'commit', '--allow-empty', '--message', 'Unpushed');
  const [head, before, config] = [
    git(repo, 'rev-parse', 'HEAD'),
    stateOf(busyCheckout(repo)),
    git(repo, 'config', '--list'),
  ];

  const id = site.id('My_Task');
  const slug = id.replace('My_Task', 'my-task');
  const result = await run({ id, repo, agent: sh('cat .env README.md; rm .gitignore') });
  expect(result).toMatchObject({
    head,
    branch: `slipway/${slug}`,
    workspace: join(repo, '.slipway/worktrees', slug),
    base: { ref: 'topic', commit: head },
  });
  expect([await site.log(id), result.warnings]).toEqual(['KEY=1\ntwo\n', [expect.stringContaining('--dirty')]]);
  // What was copied in stays out, though nothing ignores it any more.
  expect(result.snapshot?.files).toEqual([{ path: '.gitignore', status: 'deleted' }]);
  expect([stateOf(repo), git(repo, 'config', '--list')]).toEqual([before, config]);

  expect((await run({ id: slug, repo })).failure).toMatchObject({
    code: 'WORKSPACE_CONFLICT',
    message: expect.stringContaining('is in use'),
  });
  await site.slipway.get(slug).rm({ force: true });
  expect(existsSync(result.workspace ?? '')).toBe(true);
});

test('with `dirty` and `detach` it starts from the uncommitted work, on no branch, and only its own work comes back', async () => {
  const repo = busyCheckout(checkout());
  const result = await run({ repo, dirty: true, detach: true, agent: sh('echo more >>README.md; cat untracked.txt') });
  expect([result.branch, result.warnings, await site.log(result.id)]).toEqual([undefined, [], 'untracked\n']);
  expect([git(repo, 'branch', '--format=%(refname:short)'), result.snapshot?.fileCount]).toEqual(['main', 1]);
  await site.slipway.get(result.id).apply({ uncommitted: true });
  expect(readFileSync(join(repo, 'README.md'), 'utf8')).toBe('dirty\nmore\n');
  await site.slipway.get(result.id).rm();
});

test("a plain base is the local branch, and origin/… is origin's as it is now", async () => {
  const remote = site.remote();
  const repo = checkout(remote);
  const newer = remote.commit('refs/heads/main', { newer: '' }, remote.main);
  expect([(await run({ repo, base: 'main' })).head, (await run({ repo, base: 'origin/main' })).head]).toEqual([
    remote.main,
    newer,
  ]);
});

test("a pull request gets no ignored file unless it is trusted, and none of the checkout's own credential helpers", async () => {
  const repo = busyCheckout(checkout());
  git(repo, 'config', 'credential.helper', '!f() { echo username=me; echo password=canary; }; f');
  const draft = {
    repo,
    pr: 7,
    include: ['.env'],
    agent: sh('cat .env; echo url=https://forge.invalid | git credential fill'),
  };
  const [stranger, trusted] = [await run(draft), await run({ ...draft, trusted: true })];
  expect(stranger.warnings).toContainEqual(expect.stringContaining('`trusted`'));
  expect(await site.log(stranger.id)).toContain('No such file');
  expect(await site.log(trusted.id)).toMatch(/^KEY=1\n.*could not read Username/);
});

test("a deleted worktree is recreated at its branch's tip, with its uncommitted work", async () => {
  const repo = checkout();
  const first = await run({ repo, agent: sh('touch made; git add made; git commit -qm Made; touch loose') });
  writeFiles(first.workspace ?? '', { hand: '' });
  git(first.workspace, 'add', 'hand');
  git(first.workspace, 'commit', '--message', 'Hand');
  rmSync(first.workspace ?? '', { recursive: true });
  const second = await (
    await site.slipway.get(first.id).resume({ agent: sh('git log -1 --format=%s; ls loose') })
  ).result();
  expect([await site.log(first.id), second.head]).toEqual(['Hand\nloose\n', first.head]);
  expect(second.snapshot?.files.map(({ path }) => path)).toEqual(['hand', 'loose', 'made']);
});

test("the checkout's own filter and ignore file are respected: untouched and ignored files stay out, and no plain text is applied", async () => {
  const [repo, ignore] = [checkout(), site.path()];
  for (const key of ['clean', 'smudge']) git(repo, 'config', `filter.rot.${key}`, 'tr a-z n-za-m');
  git(repo, 'config', 'core.excludesFile', ignore);
  writeFiles('/', {
    [ignore]: '*.secret\n',
    [`${repo}/.gitattributes`]: 'vault filter=rot\n',
    [`${repo}/vault`]: 'password\n',
  });
  git(repo, 'add', '.');
  git(repo, 'commit', '--message', 'Vault');
  const launch = await site.start({ repo, executor: 'worktree', agent: sh('touch vault k.secret new') });
  expect((await launch.result()).snapshot?.files).toEqual([{ path: 'new', status: 'added' }]);
  await (await launch.resume({ agent: sh('echo more >>vault') })).result();
  await expect(launch.apply()).rejects.toMatchObject({
    code: 'UNSAFE_WORK',
    message: expect.stringMatching(/git filter.*: vault\./),
  });
});

test("a forced removal of one launch leaves another's branch of the same name", async () => {
  const [repo, id] = [checkout(), site.id('fix')];
  await run({ id: id.replace('-', '_'), repo, keep: 'never' });
  await run({ id, repo, keep: 'never', agent: sh('git commit -qm Mine --allow-empty') });
  await site.slipway.get(id.replace('-', '_')).rm({ force: true });
  expect(git(repo, 'branch')).toContain(id);
  await site.slipway.get(id).rm({ force: true });
  expect(git(repo, 'branch')).toBe('* main');
});

test('a launch that fails before its agent leaves no worktree and no branch', async () => {
  const repo = checkout();
  const result = await run({ repo, pr: 7, setup: 'git commit -qm Moved --allow-empty' });
  expect([result.failure?.code, result.warnings]).toEqual(['HEAD_MISMATCH', []]);
  expect([git(repo, 'worktree', 'list').split('\n').length, git(repo, 'branch')]).toEqual([1, '* main']);
});

test('what is no checkout, has no commit or has a leftover folder fails in provision, and stays as it was', async () => {
  const [plain, empty, repo, id] = [site.path(), site.path(), checkout(), site.id()];
  writeFiles(plain, { file: '' });
  git('/', 'init', empty);
  writeFiles(repo, { [`.slipway/worktrees/${id}/precious`]: '' });
  const results = [await run({ repo: plain }), await run({ repo: empty }), await run({ id, repo })];
  expect(results.map(({ failure }) => [failure?.step, failure?.code].join())).toEqual(
    ['NOT_A_REPOSITORY', 'EMPTY_REPOSITORY', 'WORKSPACE_CONFLICT'].map((code) => `provision,${code}`),
  );
  await site.slipway.get(id).rm({ force: true });
  expect(
    [plain, empty, join(repo, '.slipway/worktrees', id)].map((path, at) =>
      existsSync(join(path, at < 2 ? '.slipway' : 'precious')),
    ),
  ).toEqual([false, false, true]);
});
