import { expect, test } from '@jest/globals';
import { changesBetween, commitFile, launchScript, logOf, parentsOf, resumeScript } from '../support/branches.ts';
import { describeOn } from '../support/executors.ts';
import { useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

describeOn(['local'])('on $executor', ({ on }) => {
  test("the agent's commits keep their ids, one more holds the rest, and a later push adds only new ones", async () => {
    const remote = site.remote();
    const script = `${commitFile('one')}; ${commitFile('two')}; git rev-parse HEAD >rest.txt`;
    const launch = await launchScript(site, on(site, remote), script);
    const { branch, commit: first } = await launch.push({ commits: true, message: 'Rest' });
    expect(logOf(remote.path, `main..${branch}`)).toEqual([
      'Agent: one one.txt',
      'Agent: two two.txt',
      'Test User: Rest rest.txt',
    ]);
    expect(parentsOf(remote.path, branch)).toEqual([remote.git('show', `${branch}:rest.txt`)]);

    await resumeScript(launch, commitFile('three'));
    await launch.push({ commits: true, message: 'More' });
    expect(logOf(remote.path, `${first}..${branch}`)).toEqual([
      'Agent: three rest.txt three.txt',
      'Test User: Merge: More',
    ]);
    expect(changesBetween(remote.path, first ?? '', branch)).toEqual(['A three.txt']);
  });
});
