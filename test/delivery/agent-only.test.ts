import { expect, test } from '@jest/globals';
import { changesBetween, cloneAt, launchScript, pathsOf } from '../support/branches.ts';
import { describeOn, ON_HOST } from '../support/executors.ts';
import { useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

const pathsIn = (patch: string) => [...patch.matchAll(/^diff --git a\/(\S+)/gm)].map(([, path]) => path);

describeOn(ON_HOST)('on $executor', ({ on }) => {
  test("agentOnly leaves out setup's files, the outputs and upstream's changes, and the default warns", async () => {
    const remote = site.remote();
    const next = remote.commit('refs/heads/next', { 'next.txt': 'next\n' }, remote.main);
    const setup = 'echo locked >a.txt; ln -s /deps modules; rm README.md; echo setup >both.txt';
    const script = 'git merge -q origin/next; echo agent >>both.txt; touch mine.txt report.md';
    const launch = await launchScript(site, { ...on(site, remote), setup, outputs: ['./report.md'] }, script);
    const own = ['both.txt', 'mine.txt'];
    const all = ['README.md', 'a.txt', ...own, 'modules', 'next.txt', 'report.md'];
    expect([pathsIn(await launch.diff({ agentOnly: true })), pathsIn(await launch.diff())]).toEqual([own, all]);

    const { branch, warnings } = await launch.push({ agentOnly: true });
    expect(changesBetween(remote.path, next, branch)).toEqual(['A both.txt', 'A mine.txt']);
    expect(warnings).toEqual([expect.stringMatching(/^Both setup and the agent .*: both\.txt\.$/)]);
    const into = cloneAt(site, remote, next);
    expect(pathsOf(await launch.apply({ into, agentOnly: true }))).toEqual(own);

    for (const rest of [await launch.apply({ into }), await launch.push()]) {
      expect(pathsOf(rest)).toEqual(['README.md', 'a.txt', 'modules', 'report.md']);
      expect(rest.warnings).toEqual([expect.stringContaining('Setup changed these files: README.md, a.txt, modules.')]);
    }
  });
});
