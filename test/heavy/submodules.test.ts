import { expect, test } from '@jest/globals';
import { changesBetween, cloneAt, launchScript, pathsOf, resumeScript, superproject } from '../support/branches.ts';
import { ACROSS_MACHINES, describeOn } from '../support/executors.ts';
import { useManagedInProcessSite } from '../support/managed.ts';

const { site, github } = useManagedInProcessSite();

const NOT_DELIVERED = expect.stringMatching(/The work in sub is not in the snapshot/);
const COMMIT_IN_SUBMODULE = 'git -C sub commit -qm Mine --allow-empty';

describeOn(ACROSS_MACHINES)('on $executor', ({ on }) => {
  test("a commit that the remote lacks stays out and blocks removal, whatever the submodule's refs say", async () => {
    const { remote } = superproject(github());
    const script = `${COMMIT_IN_SUBMODULE}; git -C sub update-ref refs/remotes/origin/main HEAD; touch new; git add .`;
    const launch = await launchScript(site, on(site, remote), script);
    const pushed = await launch.push();
    expect([changesBetween(remote.path, 'main', pushed.branch), pushed.warnings]).toEqual([['A new'], [NOT_DELIVERED]]);
    await expect(launch.rm()).rejects.toThrow('repositories of its own');
  });
});

test('a sync checks out the commit that a submodule has moved to', async () => {
  const { remote, sub } = superproject(github());
  const launch = await launchScript(site, { repo: remote.url }, 'touch work');
  const next = sub.commit('refs/heads/main', { 'a.txt': 'next\n' }, sub.main);
  remote.commit('refs/heads/main', { sub: { submodule: next } }, remote.git('rev-parse', 'main'));
  const { snapshot, failure } = await (
    await launch.startResume({ sync: true, agent: { command: ['cat', 'sub/a.txt'] } })
  ).result();
  expect([failure, await site.log(launch.id), snapshot?.files]).toEqual([
    undefined,
    'next\n',
    [{ path: 'work', status: 'added' }],
  ]);
});

test('edits in a moved submodule stay out with a warning, and a later local commit keeps the move', async () => {
  const { remote, sub } = superproject(github());
  const launch = await launchScript(site, { repo: remote.url }, `git -C sub checkout -q ${sub.main}; touch sub/edit`);
  const applied = await launch.apply({ into: cloneAt(site, remote, remote.main) });
  const { branch, warnings } = await launch.push();
  expect([pathsOf(applied), applied.warnings, warnings]).toEqual([['sub'], [NOT_DELIVERED], [NOT_DELIVERED]]);
  await expect(launch.rm()).rejects.toThrow('repositories of its own');

  await resumeScript(launch, `${COMMIT_IN_SUBMODULE}; touch new`);
  expect([pathsOf(await launch.push()), remote.git('rev-parse', `${branch}:sub`)]).toEqual([['new'], sub.main]);
});

test("a pointer that upstream moved is kept, although the submodule's folder is at an earlier one", async () => {
  const { remote, sub } = superproject(github());
  const third = sub.commit('refs/heads/main', { 'a.txt': 'third\n' }, sub.main);
  const first = remote.commit('refs/heads/next', { sub: { submodule: sub.main } }, remote.main);
  const second = remote.commit('refs/heads/next', { sub: { submodule: third } }, first);
  const launch = await launchScript(site, { repo: remote.url }, `git merge -q ${first}; touch one`);
  const pushed = await launch.push();
  expect([changesBetween(remote.path, first, pushed.branch), pushed.warnings]).toEqual([['A one'], []]);

  await resumeScript(launch, `git -C sub checkout -q ${sub.main}; git merge -q ${second}; touch two`);
  await launch.push();
  expect(changesBetween(remote.path, second, pushed.branch)).toEqual(['A one', 'A two']);
});

test.each([
  ['a folder', 'git rm -q --cached sub; rm sub/.git sub/.gitignore', ['D sub', 'A sub/README.md', 'A sub/a.txt']],
  ['a file', 'rm -rf sub; touch sub; git add sub', ['T sub']],
])('a submodule that is replaced by %s is delivered as that', async (_, script, changes) => {
  const { remote } = superproject(github());
  const { branch, warnings } = await (await launchScript(site, { repo: remote.url }, script)).push();
  expect([changesBetween(remote.path, 'main', branch), warnings]).toEqual([changes, []]);
});
