import { expect, test } from '@jest/globals';
import { changesBetween, cloneAt, commitFile, diverge, launchScript, logOf, parentsOf } from '../support/branches.ts';
import { git, writeFiles } from '../support/git.ts';
import { useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

test('a merge by the agent is kept as it is, and a branch that has moved is merged with it', async () => {
  const remote = diverge(site.remote());
  const script = 'git merge -q origin/main || echo both >a.txt; git commit -qam Merged';
  const launch = await launchScript(site, { repo: remote.path, branch: 'fix' }, script);
  const merge = git((await launch.result()).workspace, 'rev-parse', 'HEAD');
  const into = cloneAt(site, remote, remote.fix);
  expect((await launch.apply({ into, commits: true })).commit).toBe(merge);

  const review = remote.commit('refs/heads/fix', { 'review.txt': '' }, remote.fix);
  await launch.push({ commits: true });
  expect(parentsOf(remote.path, 'fix')).toEqual([review, merge]);
  expect(changesBetween(remote.path, merge, 'fix')).toEqual(['A review.txt']);
});

test.each([
  ['on top of it', 'true'],
  ['after a rebase', 'git rebase -q origin/main'],
])("the base gets the agent's commits %s, and none of the pull request's", async (_, script) => {
  const remote = site.remote();
  remote.commit('refs/pull/7/head', { 'fork.txt': 'second\n' }, remote.pr);
  const launch = await launchScript(site, { repo: remote.path, pr: 7 }, `${commitFile('one')}; ${script}; touch rest`);
  const into = cloneAt(site, remote, remote.main);
  await launch.apply({ into, commits: true, message: 'Rest' });
  expect(logOf(into, `${remote.main}..`)).toEqual(['Agent: one one.txt', 'Test User: Rest rest']);
});

test.each([
  ['rebased', `${commitFile('one')}; git rebase -q origin/next`],
  ['squashed', `git reset -q --soft HEAD^; ${commitFile('one')}`],
])('uncommitted work that a worktree started from is not pushed in a commit that the agent %s', async (_, script) => {
  const remote = site.remote();
  remote.commit('refs/heads/next', { 'next.txt': '' }, remote.main);
  const repo = cloneAt(site, remote, remote.main);
  git(repo, 'switch', '--quiet', 'main');
  writeFiles(repo, { 'private.txt': 'private\n' });
  const launch = await launchScript(site, { repo, executor: 'worktree', dirty: true }, script);
  const { branch } = await launch.push({ commits: true });
  expect(logOf(remote.path, `next..${branch}`)).toEqual(['Agent: one one.txt']);
});

test('a commit that does not apply on its own is refused, with a way out', async () => {
  const remote = site.remote();
  const script = `echo mine >fork.txt; git commit -qam Edit; git revert --no-edit HEAD; ${commitFile('one')}`;
  const launch = await launchScript(site, { repo: remote.path, pr: 7 }, script);
  const into = cloneAt(site, remote, remote.main);
  await expect(launch.apply({ into, commits: true })).rejects.toMatchObject({
    code: 'APPLY_CONFLICT',
    hint: expect.stringContaining('Without --commits'),
  });
  expect(git(into, 'rev-parse', 'HEAD')).toBe(remote.main);
});
