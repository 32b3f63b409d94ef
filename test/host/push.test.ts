import { writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { describeOn, EACH_KIND } from '../support/executors.ts';
import { busyCheckout, git } from '../support/git.ts';
import { useManagedInProcessSite, useManagedSite } from '../support/managed.ts';
import { writeProgram } from '../support/programs.ts';
import { sh, type Draft } from '../support/site.ts';

const { site, github, hostHelperCalls } = useManagedInProcessSite();

async function worked(draft: Draft, script = 'echo new >new.txt') {
  const launch = await site.start({ ...draft, agent: sh(script) });
  expect((await launch.result()).failure).toBeUndefined();
  return launch;
}

/** A private fork with a branch of its own, which the base repository lacks. */
function forkOf(remote: { path: string; root: string }, headBranch = 'main') {
  const fork = github().repository('someone');
  fork.git('fetch', '--quiet', remote.path, 'main');
  const headSha = fork.commit(`refs/heads/${headBranch}`, { 'theirs.txt': 'theirs\n' }, remote.root);
  return { fork, contribution: { sourceUrl: fork.url, headBranch, headSha } };
}

describeOn(EACH_KIND)('on $executor', ({ on }) => {
  test('each push is one commit of what is new, on the tip as it is then, and a repeat does nothing', async () => {
    const remote = github().repository();
    const launch = await worked(on(site, remote), 'echo one >one.txt; echo mine >a.txt');
    const branch = `slipway/${launch.id}`;
    const first = await launch.push({ message: 'First' });
    expect(first).toMatchObject({ remote: remote.url, branch, fileCount: 2 });
    expect(remote.git('log', '-1', '--format=%H %P %an %s', branch)).toBe(
      `${first.commit} ${remote.main} Test User First`,
    );
    expect(await launch.push()).toEqual({ ...first, commit: undefined, files: [], fileCount: 0 });

    const theirs = remote.commit(`refs/heads/${branch}`, { 'a.txt': 'a reviewer changed this\n' }, first.commit ?? '');
    await (await launch.resume({ agent: sh('rm one.txt; echo two >two.txt') })).result();
    const second = await launch.push();
    expect(second.files).toEqual([
      { path: 'one.txt', status: 'deleted' },
      { path: 'two.txt', status: 'added' },
    ]);
    expect([remote.git('rev-parse', `${branch}^`), remote.git('rev-parse', 'main'), hostHelperCalls()]).toEqual([
      theirs,
      remote.main,
      0,
    ]);
    expect(await launch.rm()).toMatchObject({ removed: true });
  });

  test("a contribution is its source's branch, runs with no credential, and is pushed back there", async () => {
    const remote = github().repository();
    const { fork, contribution } = forkOf(remote);
    github().state.forks.set(fork.name, remote.name);
    const script = '[ -z "${SLIPWAY_LEASE-}" ]; ! git push origin HEAD:x; git remote get-url origin >origin.txt';
    const launch = await worked({ ...on(site, remote), pr: 7, contribution }, script);
    expect((await launch.status()).head).toBe(contribution.headSha);
    const { commit } = await launch.push();
    expect(fork.git('log', '-1', '--format=%H %P', 'main')).toBe(`${commit} ${contribution.headSha}`);
    expect([fork.git('show', 'main:origin.txt'), remote.git('branch', '--format=%(objectname)')]).toEqual([
      remote.url,
      remote.main,
    ]);
    await expect(launch.push({ openPr: true })).rejects.toThrow('does not open a second one');
  });
});

test('a contribution at another commit, or with no such branch, fails and takes nothing else in its place', async () => {
  const remote = github().repository();
  const { fork, contribution } = forkOf(remote, 'fix');
  github().state.open.add(fork.name);
  const run = (change: object) => site.run({ repo: remote.url, pr: 7, contribution: { ...contribution, ...change } });
  const [moved, gone] = await Promise.all([run({ headSha: remote.pr.toUpperCase() }), run({ headBranch: 'gone' })]);
  expect(moved.failure).toMatchObject({
    code: 'HEAD_MISMATCH',
    message: expect.stringContaining(contribution.headSha),
  });
  expect(gone.failure).toMatchObject({ code: 'REF_NOT_FOUND', message: expect.stringContaining(fork.url) });
});

test('a contribution that may not be edited says so, and a resume cannot turn it to another branch', async () => {
  const remote = github().repository();
  const { fork, contribution } = forkOf(remote, 'fix');
  github().state.open.add(fork.name);
  const launch = await worked({ repo: remote.url, contribution });
  await expect(launch.push()).rejects.toMatchObject({
    code: 'AUTH_FAILED',
    hint: expect.stringContaining('edits by maintainers'),
  });
  await expect(launch.resume({ contribution: { ...contribution, headBranch: 'main' } })).rejects.toMatchObject({
    code: 'SELECTION_CHANGED',
  });
});

test('a selected pull request and the base are never pushed to', async () => {
  const remote = github().repository();
  const contribution = { sourceUrl: remote.url.replace('.git', ''), headBranch: 'main', headSha: remote.main };
  for (const launch of await Promise.all(
    [{ pr: 7 }, { branch: 'main' }, { contribution }].map((more) => worked({ repo: remote.url, ...more })),
  )) {
    await expect(launch.push()).rejects.toMatchObject({ code: 'PUSH_REFUSED' });
  }
  expect(remote.git('branch', '--format=%(objectname)')).toBe(remote.main);
});

test('a failed check, a moved, conflicting, protected or deleted branch each push nothing', async () => {
  const remote = github().repository();
  const tip = remote.commit('refs/heads/fix', { 'b.txt': 'b\n' }, remote.main);
  const launch = await worked({ repo: remote.url, branch: 'fix' }, 'echo mine >a.txt');
  const check = `cat a.txt; git ls-remote ${remote.url}`;
  await expect(launch.push({ verify: check })).rejects.toMatchObject({
    code: 'VERIFY_FAILED',
    output: expect.stringMatching(/mine[^]*lease has ended/),
  });
  expect(remote.git('rev-parse', 'fix')).toBe(tip);

  const clash = remote.commit('refs/heads/other', { 'a.txt': 'theirs\n' }, tip);
  const race = `git -C '${remote.path}' branch --force fix other`;
  await expect(launch.push({ verify: race })).rejects.toMatchObject({
    code: 'PUSH_FAILED',
    message: expect.stringContaining('moved meanwhile'),
  });
  await expect(launch.push()).rejects.toMatchObject({
    code: 'PUSH_CONFLICT',
    message: expect.stringContaining('a.txt'),
  });
  expect(remote.git('rev-parse', 'fix')).toBe(clash);

  remote.git('branch', '--force', 'fix', tip);
  writeProgram(`${remote.path}/hooks`, 'pre-receive', 'echo protected >&2; exit 1');
  await expect(launch.push()).rejects.toMatchObject({
    code: 'PUSH_FAILED',
    message: expect.stringContaining('hook declined'),
  });
  remote.git('branch', '-D', 'fix');
  await expect(launch.push()).rejects.toMatchObject({
    code: 'PUSH_REFUSED',
    message: expect.stringContaining('no longer has'),
  });
});

test('it goes on from what the agent pushed itself, and needs no workspace', async () => {
  const remote = github().repository();
  const script = 'echo 1 >a.txt; git commit -qam One; git push -q origin HEAD; echo 2 >a.txt; git commit -qam Two';
  const launch = await worked({ repo: remote.url, keep: 'never' }, script);
  const { branch } = await launch.push({ message: 'Rest' });
  expect([remote.git('log', '--format=%s', `main..${branch}`), remote.git('show', `${branch}:a.txt`)]).toEqual([
    'Rest\nOne',
    '2',
  ]);
});

test('it takes back what the agent pushed and then amended, and does not bring back a branch that the agent made', async () => {
  const remote = site.remote();
  const script = 'echo 1 >a.txt; touch b.txt; git add .; git commit -qm One; git push -q origin HEAD';
  const amend = 'git rm -q b.txt; echo 2 >a.txt; git commit -qa --amend -m Two';
  const [amended, merged] = await Promise.all([1, 2].map(() => worked({ repo: remote.path }, `${script}; ${amend}`)));
  expect((await amended.push()).files).toEqual([
    { path: 'a.txt', status: 'modified' },
    { path: 'b.txt', status: 'deleted' },
  ]);
  remote.git('branch', '-D', `slipway/${merged.id}`);
  await expect(merged.push()).rejects.toMatchObject({ code: 'PUSH_REFUSED' });
});

test('a worktree pushes to where its checkout pushes, and refuses by name an address that has changed', async () => {
  const [remote, fork, repo] = [site.remote(), site.remote(), site.path('checkout')];
  git('/', 'clone', '--quiet', remote.path, repo);
  git(repo, 'remote', 'set-url', '--push', 'origin', fork.path);
  const launch = await worked({ repo, executor: 'worktree' }, 'touch new; git config --unset remote.origin.pushurl');
  await expect(launch.push()).rejects.toMatchObject({
    code: 'UNSAFE_WORK',
    message: expect.stringContaining('remote.origin.pushurl'),
  });
  git(repo, 'remote', 'set-url', '--push', 'origin', fork.path);
  const { branch, commit } = await launch.push();
  expect([fork.git('rev-parse', branch), remote.git('branch', '--list', branch)]).toEqual([commit, '']);
});

test("a worktree's start from uncommitted work is not published", async () => {
  const remote = site.remote();
  const repo = site.path('checkout');
  git('/', 'clone', '--quiet', remote.path, repo);
  const launch = await worked({ repo: busyCheckout(repo), executor: 'worktree', dirty: true });
  const { branch } = await launch.push();
  expect([remote.git('rev-parse', `${branch}^`), remote.git('diff', '--name-only', 'main', branch)]).toEqual([
    remote.main,
    'new.txt',
  ]);
});

test('--open-pr pushes nothing where the remote is no forge, and a title needs it', async () => {
  const remote = site.remote();
  const launch = await worked({ repo: remote.path });
  const hint = expect.stringContaining('give `repo` as a URL');
  await expect(launch.push({ openPr: true })).rejects.toMatchObject({ code: 'PUSH_REFUSED', hint });
  await expect(launch.push({ title: 'A title' })).rejects.toMatchObject({ code: 'INVALID_REQUEST', field: 'openPr' });
  expect(remote.git('branch', '--format=%(refname:short)')).toBe('main');
});

describe('on the command line', () => {
  const { site, github } = useManagedSite();

  test.each(['managed', 'inherit'] as const)(
    '--open-pr under %s opens the pull request once, and prints its address',
    async (credentials) => {
      const remote = github().repository();
      const { id, failure } = await site.run({ repo: remote.url, credentials, agent: sh('echo new >new.txt') });
      expect(failure).toBeUndefined();
      const bodyFile = site.path();
      writeFileSync(bodyFile, Buffer.from('\uFEFFIt is `mended`.\r\n$HOME\r\n', 'utf16le'));
      const { stdout } = await site.cli(['push', id, '--open-pr', '--title', 'Mend it', '--body-file', bodyFile]);
      const again = await site.slipway.get(id).push({ openPr: true });
      const pulls = github().state.pulls.filter(({ repository }) => repository === remote.name);
      expect(pulls).toMatchObject([
        { head: `acme:slipway/${id}`, base: 'main', title: 'Mend it', body: 'It is `mended`.\n$HOME\n' },
      ]);
      expect([stdout.split('\n').at(-1), again.pullRequest?.isNew]).toEqual([pulls[0]?.html_url, false]);
    },
  );
});
