import { expect, test } from '@jest/globals';
import { cloneAt, launchScript, superproject } from '../support/branches.ts';
import { describeOn } from '../support/executors.ts';
import { git } from '../support/git.ts';
import { useManagedInProcessSite } from '../support/managed.ts';

const { site, github } = useManagedInProcessSite();

describeOn(['local'])('on $executor', ({ on }) => {
  test('a submodule that moved to a commit of its remote is delivered, and then blocks no removal', async () => {
    const { remote, sub } = superproject(github());
    const launch = await launchScript(site, on(site, remote), `git -C sub checkout -q ${sub.main}`);
    const { snapshot, warnings } = await launch.result();
    expect([snapshot?.files, snapshot?.omitted, warnings]).toEqual([
      [{ path: 'sub', status: 'modified' }],
      undefined,
      [],
    ]);
    const into = cloneAt(site, remote, remote.main);
    await launch.apply({ into });
    const { branch } = await launch.push();
    expect([remote.git('rev-parse', `${branch}:sub`), git(into, 'rev-parse', 'HEAD:sub')]).toEqual([
      sub.main,
      sub.main,
    ]);
    expect(await launch.rm()).toMatchObject({ removed: true });
  });
});
