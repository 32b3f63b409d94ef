import { expect, test } from '@jest/globals';
import { changesBetween, cloneAt, launchScript, parentsOf, pathsOf } from '../support/branches.ts';
import { describeOn } from '../support/executors.ts';
import { git } from '../support/git.ts';
import { useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

function monorepo() {
  const remote = site.remote();
  const files = { 'web/a.js': 'a\n', 'web/b.js': 'b\n', 'api/a.go': 'a\n', 'api/b.go': 'b\n', 'docs/a.md': 'a\n' };
  const main = remote.commit('refs/heads/main', files, remote.main);
  return { ...remote, main };
}

/** Adds the branch `next`, which changes, adds and deletes files outside `web`. */
function addNext(remote: ReturnType<typeof monorepo>): string {
  const clone = cloneAt(site, remote, remote.main);
  git(clone, 'mv', 'api/b.go', 'docs/b.go');
  git(clone, 'commit', '--quiet', '--message=Move');
  git(clone, 'push', '--quiet', 'origin', 'HEAD:refs/heads/next');
  const files = { 'api/a.go': 'next\n', 'lib/new.go': 'new\n' };
  return remote.commit('refs/heads/next', files, git(clone, 'rev-parse', 'HEAD'));
}

describeOn(['local'])('on $executor', ({ on }) => {
  test('a sparse checkout by setup deletes nothing, and only the edit is pushed', async () => {
    const remote = monorepo();
    const draft = { ...on(site, remote), setup: 'git sparse-checkout set web' };
    const launch = await launchScript(site, draft, '[ ! -e api ]; echo mine >web/a.js');
    expect((await launch.result()).snapshot?.files).toEqual([{ path: 'web/a.js', status: 'modified' }]);
    const { branch, warnings } = await launch.push();
    expect([changesBetween(remote.path, 'main', branch), warnings]).toEqual([['M web/a.js'], []]);
    expect(await launch.rm()).toMatchObject({ removed: true });
  });

  test('with a sparse index, a merge keeps its changes outside the cone, and a deletion inside counts', async () => {
    const remote = monorepo();
    const next = addNext(remote);
    const script = 'git sparse-checkout set --sparse-index web; git merge -q --no-ff origin/next; rm web/b.js';
    const { branch } = await (await launchScript(site, on(site, remote), script)).push();
    expect([parentsOf(remote.path, branch), changesBetween(remote.path, next, branch)]).toEqual([
      [next],
      ['D web/b.js'],
    ]);
  });
});

test('a .gitignore that a sparse checkout keeps off the disk still applies', async () => {
  const script = 'git sparse-checkout set --no-cone /web/; [ ! -e .gitignore ]; touch web/.env web/new.js';
  const launch = await launchScript(site, { repo: monorepo().path }, script);
  expect((await launch.result()).snapshot?.files).toEqual([{ path: 'web/new.js', status: 'added' }]);
});

test("edits count in folders that the agent adds to a prepare script's sparse checkout", async () => {
  const repo = monorepo().path;
  const prepare = `git clone -q --sparse ${repo} .; git sparse-checkout set web`;
  const script = 'git sparse-checkout set api; echo mine >api/a.go; rm api/b.go';
  const launch = await launchScript(site, { repo, prepare }, script);
  expect(pathsOf(await launch.push())).toEqual(['api/a.go', 'api/b.go']);
});

test('a merge in a sparse partial clone is pushed, although the workspace never had its files', async () => {
  const remote = monorepo();
  remote.git('config', 'uploadpack.allowFilter', 'true');
  const next = addNext(remote);
  const repo = `file://${remote.path}`;
  const prepare = `git clone -q --filter=blob:none --sparse ${repo} .`;
  const script = 'git sparse-checkout set web; git merge -q origin/next; echo mine >web/a.js';
  const { branch } = await (await launchScript(site, { repo, prepare }, script)).push();
  expect(changesBetween(remote.path, next, branch)).toEqual(['M web/a.js']);
});
