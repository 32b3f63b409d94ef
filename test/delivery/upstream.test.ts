import { expect, test } from '@jest/globals';
import { changesBetween, diverge, launchScript, MERGE, parentsOf, pathsOf, RESOLVE } from '../support/branches.ts';
import { ACROSS_MACHINES, describeOn } from '../support/executors.ts';
import { useManagedInProcessSite } from '../support/managed.ts';

const { site, github, hostHelperCalls } = useManagedInProcessSite();

describeOn(ACROSS_MACHINES)('on $executor', ({ on }) => {
  test.each([
    ['a merge', MERGE],
    ['a merge that is resolved only in the file', RESOLVE],
  ])('after %s, the pushed branch has main as a parent, and merges cleanly', async (_, script) => {
    const remote = diverge(github().repository());
    const launch = await launchScript(site, { ...on(site, remote), branch: 'fix' }, `${script}; echo new >new.txt`);
    const pushed = await launch.push();
    expect([pathsOf(pushed), pushed.warnings, hostHelperCalls()]).toEqual([['a.txt', 'new.txt'], [], 0]);
    expect(parentsOf(remote.path, 'fix')).toEqual([remote.fix, remote.upstream]);
    expect(changesBetween(remote.path, 'main', 'fix')).toEqual(['M a.txt', 'A fix.txt', 'A new.txt']);
    expect(remote.git('show', `${remote.git('merge-tree', '--write-tree', 'main', 'fix')}:a.txt`)).toBe('both');
  });
});

test('a commit that only the refs of the workspace call upstream is the work of the agent', async () => {
  const remote = site.remote();
  const script = `touch ci.yml; git add .; claimed=$(git commit-tree -p HEAD -m Claimed $(git write-tree))
    git update-ref refs/remotes/origin/main $claimed; git reset -q --hard origin/main`;
  const launch = await launchScript(site, { repo: remote.path }, script);
  await expect(launch.push({ protect: ['ci.yml'] })).rejects.toMatchObject({ code: 'UNSAFE_WORK' });
  const pushed = await launch.push();
  expect([pathsOf(pushed), parentsOf(remote.path, pushed.branch)]).toEqual([['ci.yml'], [remote.main]]);
  expect(remote.git('log', '--format=%s', `main..${pushed.branch}`)).not.toContain('Claimed');
});
