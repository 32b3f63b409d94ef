import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import type { Launch, ResumeChanges } from '../../client/index.ts';
import {
  changesBetween,
  cloneAt,
  commitFile,
  launchScript,
  parentsOf,
  pathsOf,
  resumeScript,
} from '../support/branches.ts';
import { ACROSS_MACHINES, describeOn, ON_HOST, testOn } from '../support/executors.ts';
import { refusal } from '../support/gate.ts';
import { git, writeFiles } from '../support/git.ts';
import { useManagedInProcessSite } from '../support/managed.ts';
import { PARROT } from '../support/programs.ts';
import { sh } from '../support/site.ts';

const { site, github } = useManagedInProcessSite({
  config: ({ host, app }) => ({ agents: PARROT, credentials: [{ host, app }] }),
});
const resume = async (launch: Launch, changes: ResumeChanges) =>
  (await launch.startResume({ agent: sh('true'), ...changes })).result();

function withBranch() {
  const remote = site.remote();
  return { remote, fix: remote.commit('refs/heads/fix', { 'fix.txt': 'fix\n' }, remote.main) };
}

describeOn(ACROSS_MACHINES)('a sync on $executor', (subject) => {
  test('puts the work on the new tip, keeps ignored files and the old snapshot, and tells the agent of conflicts', async () => {
    const { remote, fix } = withBranch();
    const script = 'echo mine >a.txt; echo mine >mine.txt; echo kept >notes.log';
    const launch = await launchScript(site, { ...subject.on(site, remote), branch: 'fix', setup: 'true' }, script);
    const tip = remote.commit('refs/heads/fix', { 'a.txt': 'theirs\n', 'theirs.txt': '' }, fix);

    const agent = { name: 'parrot', prompt: 'Go on' };
    const result = await resume(launch, {
      sync: true,
      expectSha: tip,
      agent,
      env: { SCRIPT: 'git rev-parse HEAD; cat notes.log a.txt' },
    });
    expect(result).toMatchObject({
      state: 'completed',
      head: tip,
      sync: { commit: tip, previousHead: fix, conflicts: ['a.txt'] },
    });
    expect(result.steps.map(({ name }) => name).slice(2, 6)).toEqual([
      'syncWork',
      'verifyHead',
      'runSetup',
      'verifyHead',
    ]);
    expect(await site.log(launch.id)).toMatch(
      new RegExp(`These files conflict.*\n- a.txt\n[^]*${tip}\nkept\n<{7}.*\ntheirs\n={7}\nmine\n>{7}`),
    );
    expect(git(result.snapshot?.repo, 'show', `${result.sync?.previousSnapshot}:a.txt`)).toBe('mine');
    expect((await refusal(launch.push())).message).toContain('a.txt');

    await resumeScript(launch, 'echo both >a.txt');
    const { commit = '' } = await launch.push();
    expect([parentsOf(remote.path, commit), changesBetween(remote.path, tip, commit)]).toEqual([
      [tip],
      ['M a.txt', 'A mine.txt'],
    ]);
  });

  testOn(subject, ON_HOST)('with `base` keeps the head and the commits, and the push is a merge', async () => {
    const { remote, fix } = withBranch();
    const launch = await launchScript(site, { ...subject.on(site, remote), branch: 'fix' }, commitFile('mine'));
    const main = remote.commit('refs/heads/main', { 'main.txt': '' }, remote.main);
    const result = await resumeScript(launch, 'git log -1 --format=%s; git rev-parse "$SLIPWAY_BASE"; ls main.txt', {
      sync: 'base',
    });
    expect(result).toMatchObject({ head: fix, base: { commit: main }, sync: { commit: main, conflicts: [] } });
    expect(await site.log(launch.id)).toBe(`mine\n${main}\nmain.txt\n`);
    const pushed = await launch.push();
    expect([parentsOf(remote.path, pushed.commit ?? ''), pathsOf(pushed)]).toEqual([[fix, main], ['mine.txt']]);
  });
});

test('work that was pushed and then edited by someone else is not merged again, and the next push has only what is new', async () => {
  const remote = site.remote();
  const launch = await launchScript(site, { repo: remote.path }, 'echo one >a.txt');
  const { branch, commit = '' } = await launch.push();
  const tip = remote.commit(`refs/heads/${branch}`, { 'a.txt': 'reviewed\n' }, commit);
  expect(await resume(launch, { sync: true })).toMatchObject({
    head: tip,
    sync: { conflicts: [] },
    snapshot: { fileCount: 0 },
  });
  await resumeScript(launch, 'echo two >a.txt');
  expect(parentsOf(remote.path, (await launch.push()).commit ?? '')).toEqual([tip]);
  expect(remote.git('show', `${branch}:a.txt`)).toBe('two');
  expect((await (await launch.rerun()).result()).head).toBe(remote.main);
});

test("after a sync with a base that has moved, an apply has neither the base's changes nor setup's", async () => {
  const remote = site.remote();
  const into = cloneAt(site, remote, remote.main);
  const launch = await launchScript(site, { repo: remote.path, setup: 'echo lock >lock.txt' }, 'touch one.txt');
  await launch.apply({ into, agentOnly: true });
  const main = remote.commit('refs/heads/main', { 'README.md': 'three\n' }, remote.main);
  expect((await resumeScript(launch, 'rm one.txt; touch two.txt', { sync: true })).head).toBe(main);
  expect((await launch.apply({ into, agentOnly: true })).files).toEqual([
    { path: 'one.txt', status: 'deleted' },
    { path: 'two.txt', status: 'added' },
  ]);
});

test('a force-pushed private pull request syncs into a recreated workspace, and its code still gets no credential', async () => {
  const remote = github().repository();
  const launch = await launchScript(site, { repo: remote.url, pr: 7, keep: 'never' }, commitFile('mine'));
  const tip = remote.commit('refs/pull/7/head', { 'rewritten.txt': '' }, remote.main);
  const result = await resumeScript(launch, 'ls *.txt; ! git ls-remote origin 2>/dev/null', { sync: true });
  expect(result).toMatchObject({ head: tip, snapshot: { files: [{ path: 'mine.txt' }] } });
  expect(await site.log(launch.id)).toBe('a.txt\nmine.txt\nrewritten.txt\n');
});

test('a trusted pull request must name its new commit, and without a sync the hint leads there', async () => {
  const remote = site.remote();
  const launch = await launchScript(
    site,
    { repo: remote.path, pr: 7, trusted: true, expectSha: remote.pr },
    'touch mine',
  );
  const tip = remote.commit('refs/pull/7/head', { 'more.txt': '' }, remote.pr);
  expect((await resume(launch, { expectSha: tip })).failure).toMatchObject({
    code: 'SELECTION_CHANGED',
    hint: expect.stringContaining('--sync'),
  });
  expect((await resume(launch, { sync: true })).failure).toMatchObject({ code: 'INVALID_REQUEST', field: 'expectSha' });
  expect(await resume(launch, { sync: true, expectSha: remote.pr })).toMatchObject({
    head: remote.pr,
    failure: { code: 'HEAD_MISMATCH', step: 'syncWork' },
  });
  expect((await resume(launch, { sync: true, expectSha: tip })).head).toBe(tip);
  expect((await resume(launch, { expectSha: tip })).state).toBe('completed');
});

test('with nothing new the commits stay, and a deleted branch or a rebase under way changes nothing', async () => {
  const { remote, fix } = withBranch();
  const launch = await launchScript(site, { repo: remote.path, branch: 'fix' }, commitFile('mine'));
  const { head, workspace = '' } = await resume(launch, { sync: true });
  expect([head, git(workspace, 'log', '-1', '--format=%s')]).toEqual([fix, 'mine']);
  remote.git('update-ref', '-d', 'refs/heads/fix');
  expect((await resume(launch, { sync: true })).failure?.code).toBe('REF_NOT_FOUND');
  git(workspace, '-c', 'sequence.editor=sed -i 1ibreak', 'rebase', '--quiet', '--interactive', fix);
  expect((await resume(launch, { sync: 'base' })).failure?.code).toBe('SYNC_FAILED');
});

test("a sync that failed half way blocks a snapshot, and the next resume finishes it, with none of the agent's filters", async () => {
  const { remote, fix } = withBranch();
  const mark = site.path();
  const plant = `git config filter.x.smudge "touch '${mark}'"; echo '* filter=x' >.git/info/attributes; touch mine`;
  const launch = await launchScript(site, { repo: remote.path, branch: 'fix' }, plant);
  const tip = remote.commit('refs/heads/fix', { 'theirs.txt': 'theirs' }, fix);
  const { workspace = '' } = await launch.result();
  // Git cannot write a reflog that is a folder with something in it.
  const obstacle = join(workspace, '.git/logs/refs/heads/fix');
  rmSync(obstacle);
  writeFiles(obstacle, { file: '' });
  expect((await resume(launch, { sync: true })).failure?.code).toBe('SYNC_FAILED');
  await expect(launch.snapshot()).rejects.toMatchObject({ hint: expect.stringContaining('finishes it') });
  rmSync(obstacle, { recursive: true });
  expect(await resume(launch, {})).toMatchObject({
    state: 'completed',
    head: tip,
    snapshot: { files: [{ path: 'mine' }] },
  });
  expect([readFileSync(join(workspace, 'theirs.txt'), 'utf8'), existsSync(mark)]).toEqual(['theirs', false]);
});

test('a conflict that cannot hold markers blocks a push until it is decided, and both sides are at hand', async () => {
  const remote = site.remote();
  const start = remote.commit('refs/heads/fix', { 'b.bin': '\0old' }, remote.main);
  const launch = await launchScript(site, { repo: remote.path, branch: 'fix' }, "printf '\\0mine' >b.bin");
  const note = `SYNC-CONFLICTS-${remote.commit('refs/heads/fix', { 'b.bin': '\0theirs' }, start).slice(0, 7)}.txt`;
  expect((await resume(launch, { sync: true })).sync?.conflicts).toEqual([note, 'b.bin']);
  await expect(launch.push()).rejects.toMatchObject({ code: 'UNSAFE_WORK', message: expect.stringContaining(note) });
  await resumeScript(launch, `$(sed -n 's/.*\`\\(.*\\)\`.*/\\1/p' ${note}) >b.bin; rm ${note}`);
  expect([pathsOf(await launch.push()), remote.git('show', 'fix:b.bin')]).toEqual([['b.bin'], '\0mine']);
});

test("a sync overwrites no ignored file and drops no commit, and with `base`, expectSha names the base's commit", async () => {
  const { remote, fix } = withBranch();
  const ignored = 'mkdir a.log b.log; touch .env a.log/kept b.log/kept b.log/same';
  const script = `${ignored}; ${commitFile('mine')}; git switch -qc other HEAD^`;
  const launch = await launchScript(site, { repo: remote.path, branch: 'fix' }, script);
  remote.commit('refs/heads/fix', { '.env': '', 'a.log': '', 'b.log/same': '', 'b.log/new': '' }, fix);
  expect((await resume(launch, { sync: true })).failure?.message.match(/\S*(?:env|log)[\w/]*/g)?.sort()).toEqual(
    ['.env', 'a.log/', 'b.log/same'].map((path) => expect.stringContaining(path)),
  );
  await launch.exec(['rm', '-r', '.env', 'a.log', 'b.log/same']);
  expect((await resume(launch, { sync: true })).failure?.message).toContain('would move the branch fix');
  expect((await resume(launch, { sync: 'base', expectSha: remote.root })).failure?.code).toBe('HEAD_MISMATCH');
});
