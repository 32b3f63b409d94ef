import { expect, test } from '@jest/globals';
import {
  changesBetween,
  cloneAt,
  diverge,
  launchScript,
  MERGE,
  parentsOf,
  pathsOf,
  resumeScript,
} from '../support/branches.ts';
import { describeOn } from '../support/executors.ts';
import { git, writeFiles } from '../support/git.ts';
import { useManagedInProcessSite } from '../support/managed.ts';

const { site, github } = useManagedInProcessSite();

const REBASE = 'git rebase -q origin/main || echo both >a.txt; git add a.txt; GIT_EDITOR=: git rebase --continue';

describeOn(['local'])('on $executor', ({ on }) => {
  test('after a rebase, the pushed branch has main as a parent, and keeps its own commits', async () => {
    const remote = diverge(site.remote());
    await (await launchScript(site, { ...on(site, remote), branch: 'fix' }, REBASE)).push();
    expect(parentsOf(remote.path, 'fix')).toEqual([remote.fix, remote.upstream]);
    expect(changesBetween(remote.path, 'main', 'fix')).toEqual(['M a.txt', 'A fix.txt']);
  });

  test('a merge survives a recreated workspace, and a later push adds only the later merge', async () => {
    const remote = diverge(github().repository());
    const launch = await launchScript(site, { ...on(site, remote), branch: 'fix', keep: 'never' }, MERGE);
    await resumeScript(launch, 'echo one >one.txt', { keep: 'always' });
    const first = await launch.push();
    expect(parentsOf(remote.path, 'fix')).toEqual([remote.fix, remote.upstream]);

    const later = remote.commit('refs/heads/main', { 'main.txt': 'later\n' }, remote.upstream);
    await resumeScript(launch, 'git add .; git commit -qm One; git fetch -q; git merge -q origin/main; touch two.txt');
    expect(pathsOf(await launch.push())).toEqual(['two.txt']);
    expect(parentsOf(remote.path, 'fix')).toEqual([first.commit, later]);
    expect(changesBetween(remote.path, 'main', 'fix')).toEqual(['M a.txt', 'A fix.txt', 'A one.txt', 'A two.txt']);
  });
});

test('apply gives a checkout that is behind, at or ahead of upstream only the parents that it lacks', async () => {
  const remote = site.remote();
  const upstream = remote.commit('refs/heads/next', { 'a.txt': 'next\n', 'next.txt': 'next\n' }, remote.main);
  const ahead = remote.commit('refs/heads/ahead', { 'next.txt': 'ahead\n' }, upstream);
  const aside = remote.commit('refs/heads/aside', { 'aside.txt': 'aside\n' }, remote.main);
  const launch = await launchScript(site, { repo: remote.path }, 'git merge -q origin/next; echo mine >>a.txt');
  for (const [tip, parents, changes] of [
    [remote.main, [upstream], ['M a.txt']],
    [upstream, [upstream], ['M a.txt']],
    [ahead, [ahead], ['M a.txt', 'M next.txt']],
    [aside, [aside, upstream], ['M a.txt', 'A aside.txt']],
  ] as const) {
    const into = cloneAt(site, remote, tip);
    expect(pathsOf(await launch.apply({ into }))).toEqual(['a.txt']);
    expect([parentsOf(into, 'HEAD'), changesBetween(into, upstream, 'HEAD')]).toEqual([parents, changes]);
    expect([git(into, 'show', 'HEAD:a.txt'), git(into, 'status', '--porcelain')]).toEqual(['next\nmine', '']);
  }
});

test("the base and working files get only the agent's changes to a pull request that it merged main into", async () => {
  const remote = site.remote();
  const launch = await launchScript(site, { repo: remote.path, pr: 7 }, 'git merge -q origin/main; echo mine >a.txt');
  const into = cloneAt(site, remote, remote.main);
  await launch.apply({ into });
  expect([parentsOf(into, 'HEAD'), changesBetween(into, 'HEAD^', 'HEAD')]).toEqual([[remote.main], ['M a.txt']]);

  const behind = cloneAt(site, remote, remote.root);
  await launch.apply({ into: behind, uncommitted: true });
  expect([git(behind, 'rev-parse', 'HEAD'), git(behind, 'status', '--porcelain')]).toEqual([remote.root, ' M a.txt']);
});

test("what the agent pushed itself stays its work, also after a reviewer's commit on top of it", async () => {
  const remote = site.remote();
  const script = 'echo one >one.txt; git add .; git commit -qm One; git push -q origin HEAD';
  const launch = await launchScript(site, { repo: remote.path }, script);
  const branch = `slipway/${launch.id}`;
  expect(await launch.diff({ agentOnly: true })).toContain('+one');

  const review = remote.commit(`refs/heads/${branch}`, { 'review.txt': '' }, remote.git('rev-parse', branch));
  await resumeScript(launch, `git pull -q origin ${branch}; touch two.txt`);
  expect([pathsOf(await launch.push()), parentsOf(remote.path, branch)]).toEqual([['two.txt'], [review]]);
  const into = cloneAt(site, remote, remote.main);
  expect(pathsOf(await launch.apply({ into, uncommitted: true }))).toEqual(['one.txt', 'review.txt', 'two.txt']);
});

test('the commit that an empty apply ended at is still upstream when the agent merges it later', async () => {
  const remote = site.remote();
  const next = remote.commit('refs/heads/next', { 'next.txt': 'next\n' }, remote.main);
  const launch = await launchScript(site, { repo: remote.path }, 'true');
  await launch.apply({ into: cloneAt(site, remote, next) });
  await resumeScript(launch, 'git merge -q origin/next; touch new.txt');
  expect(parentsOf(remote.path, (await launch.push()).branch)).toEqual([next]);
});

test('a merge that was pushed and then undone in the workspace does not revert upstream', async () => {
  const remote = site.remote();
  const next = remote.commit('refs/heads/next', { 'next.txt': 'next\n' }, remote.main);
  const script = 'git merge -q --no-ff origin/next; touch one.txt';
  const undo = `git reset -q --hard ${remote.main}; touch two.txt`;
  const bySlipway = await launchScript(site, { repo: remote.path }, script);
  await bySlipway.push();
  await resumeScript(bySlipway, undo);
  const byAgent = await launchScript(site, { repo: remote.path }, `${script}; git push -q origin HEAD; ${undo}`);
  for (const launch of [bySlipway, byAgent]) {
    const { branch } = await launch.push();
    expect(changesBetween(remote.path, next, branch)).toEqual(['A one.txt', 'A two.txt']);
  }
});

test("a worktree's local branch is upstream, and the uncommitted work that it started from stays private", async () => {
  const remote = site.remote();
  const repo = cloneAt(site, remote, remote.main);
  git(repo, 'switch', '--quiet', '--create', 'local');
  writeFiles(repo, { 'local.txt': 'local\n' });
  git(repo, 'add', '.');
  git(repo, 'commit', '--quiet', '--message=Local');
  git(repo, 'switch', '--quiet', 'main');
  writeFiles(repo, { 'private.txt': 'private\n' });
  const draft = { repo, executor: 'worktree', dirty: true };
  const launch = await launchScript(site, draft, 'git merge -q local; touch new.txt');
  const pushed = await launch.push();
  const local = git(repo, 'rev-parse', 'local');
  expect([pathsOf(pushed), parentsOf(remote.path, pushed.branch)]).toEqual([['new.txt'], [local]]);
  expect(changesBetween(remote.path, 'main', pushed.branch)).toEqual(['A local.txt', 'A new.txt']);
  await launch.apply({ uncommitted: true });
  expect(git(repo, 'status', '--porcelain')).toBe('?? new.txt\n?? private.txt');
});

test.each([
  ['shallow', '--depth=1 --no-single-branch'],
  ['partial', '--filter=blob:none'],
])('a merge in a %s clone from a prepare script is pushed and applied whole', async (_, flags) => {
  const remote = diverge(site.remote());
  remote.git('config', 'uploadpack.allowFilter', 'true');
  const tip = remote.commit('refs/heads/main', { 'main.txt': 'later\n' }, remote.upstream);
  const repo = `file://${remote.path}`;
  const launch = await launchScript(site, { repo, branch: 'fix', prepare: `git clone -q ${flags} ${repo} .` }, MERGE);
  const into = site.path('clone');
  git('/', 'clone', '--quiet', '--single-branch', '--branch=fix', repo, into);
  await launch.apply({ into });
  await launch.push();
  for (const path of [into, remote.path]) {
    expect(parentsOf(path, 'fix')).toEqual([remote.fix, tip]);
    expect(git(path, 'rev-list', '--objects', '--missing=print', 'fix')).not.toContain('?');
  }
});

test.each([false, true])(
  'a branch that the agent made in its own worktree is not upstream (dirty: %s)',
  async (dirty) => {
    const remote = site.remote();
    const repo = cloneAt(site, remote, remote.main);
    writeFiles(repo, { 'private.txt': 'private\n' });
    const aside = site.path();
    const commit = `(cd ${aside}; touch part.txt; git add .; git commit -qm Part)`;
    const script = `git worktree add -q -b part ${aside}; ${commit}; git merge -q part; git worktree remove ${aside}`;
    const launch = await launchScript(site, { repo, executor: 'worktree', dirty }, script);
    await expect(launch.push({ protect: ['part.txt'] })).rejects.toMatchObject({ code: 'UNSAFE_WORK' });
    const pushed = await launch.push();
    expect([pathsOf(pushed), parentsOf(remote.path, pushed.branch)]).toEqual([['part.txt'], [remote.main]]);
  },
);

test("a local branch that builds on a launch's private head does not publish that head", async () => {
  const remote = site.remote();
  const repo = cloneAt(site, remote, remote.main);
  git(repo, 'branch', 'local');
  writeFiles(repo, { 'private.txt': 'private\n' });
  const launch = await launchScript(site, { repo, executor: 'worktree', dirty: true }, 'touch new.txt');
  const { head = '' } = await launch.result();
  git(repo, 'branch', '--force', 'local', git(repo, 'commit-tree', '-p', head, '-m', 'Mine', `${head}^{tree}`));
  await resumeScript(launch, 'git merge -q local');
  const { branch } = await launch.push();
  expect(parentsOf(remote.path, branch)).toEqual([remote.main]);
  expect(changesBetween(remote.path, 'main', branch)).toEqual(['A new.txt']);
});

test('a resolved conflict is not applied to upstream alone, and the hint names the commit that it needs', async () => {
  const remote = diverge(site.remote());
  const launch = await launchScript(site, { repo: remote.path, branch: 'fix' }, MERGE);
  await expect(launch.apply({ into: cloneAt(site, remote, remote.upstream) })).rejects.toMatchObject({
    code: 'APPLY_CONFLICT',
    hint: expect.stringContaining(`a branch that has ${remote.fix.slice(0, 12)}`),
  });
});
