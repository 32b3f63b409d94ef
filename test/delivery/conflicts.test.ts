import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { ACROSS_MACHINES, describeOn } from '../support/executors.ts';
import { cloneOf, edit, finished, refusal } from '../support/gate.ts';
import { git, stateOf } from '../support/git.ts';
import { useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

const GIT = 'git -c user.name=Agent -c user.email=agent@example.com';
const WARNING = 'The work has unresolved conflicts, in a.txt.';

/** The branches `fix` and `main` have each changed a.txt. */
function conflictingRemote() {
  const remote = site.remote();
  const fix = remote.commit('refs/heads/fix', { 'a.txt': 'fix\n' }, remote.main);
  return { remote, fix, main: remote.commit('refs/heads/main', { 'a.txt': 'main\n', 'b.txt': 'b\n' }, remote.main) };
}

describeOn(ACROSS_MACHINES)('on $executor', ({ on }) => {
  test('an unfinished merge is refused while it has markers, and is a merge once the file is resolved', async () => {
    const { remote, fix, main } = conflictingRemote();
    const into = cloneOf(site, remote);
    git(into, 'switch', '--quiet', 'fix');
    const draft = { ...on(site, remote), branch: 'fix' };
    const { launch, result } = await finished(site, draft, `! ${GIT} merge origin/main`);
    expect(result.warnings).toEqual([WARNING]);
    const before = stateOf(into);
    expect((await refusal(launch.push())).message).toBe(`${WARNING} Nothing was pushed.`);
    expect((await refusal(launch.apply({ into }))).hint).toContain('--allow conflicts');
    expect([remote.git('rev-parse', 'fix'), stateOf(into)]).toEqual([fix, before]);

    expect((await launch.apply({ into, uncommitted: true })).warnings).toEqual([WARNING]);
    expect(readFileSync(join(into, 'a.txt'), 'utf8')).toMatch(/^<{7} /);

    expect((await edit(launch, 'echo both >a.txt; git ls-files --unmerged | grep -q a.txt')).warnings).toEqual([]);
    await launch.push();
    expect([remote.git('log', '-1', '--format=%P', 'fix'), remote.git('show', 'fix:a.txt', 'fix:b.txt')]).toEqual([
      `${fix} ${main}`,
      'both\nb',
    ]);
  });
});

test('markers that the agent committed in a merge are refused, and pushed with `allow`', async () => {
  const { remote } = conflictingRemote();
  const script = 'git merge origin/main || git commit -qam Merge';
  const { launch, result } = await finished(site, { repo: remote.path, branch: 'fix' }, script);
  expect(result.warnings).toEqual([WARNING]);
  await refusal(launch.push({ commits: true }));
  expect((await launch.push({ allow: ['conflicts'] })).warnings).toEqual([WARNING]);
  expect(remote.git('show', 'fix:a.txt')).toMatch(/^<{7} /);
});

test("a stash's markers count even after `git add`, and those in a file that never conflicted do not", async () => {
  const script = `
    printf '<<<<<<< ours\\n=======\\n>>>>>>> theirs\\n' >example.md
    echo one >a.txt; git stash -q; echo two >a.txt; git commit -qam Two; ! git stash pop`;
  const { launch, result } = await finished(site, { repo: site.remote().path }, script);
  expect(result.warnings).toEqual([WARNING]);
  expect((await edit(launch, 'git add -A; grep -v "^<" a.txt >half; mv half a.txt')).warnings).toEqual([WARNING]);
  await refusal(launch.push());
});

test('a rebase that stopped with commits left is refused, although no file has markers', async () => {
  const { remote } = conflictingRemote();
  const script = 'touch later; git add later; git commit -qm Later; git rebase origin/main || echo both >a.txt';
  const { launch } = await finished(site, { repo: remote.path, branch: 'fix' }, script);
  expect((await refusal(launch.push())).message).toContain('a rebase that is not finished');
});
