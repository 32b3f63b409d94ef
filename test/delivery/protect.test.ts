import { expect, test } from '@jest/globals';
import { describeOn, ON_HOST } from '../support/executors.ts';
import { cloneOf, finished, refusal } from '../support/gate.ts';
import { stateOf } from '../support/git.ts';
import { sh, useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

const WORKFLOW = '.github/workflows/ci.yml';

describeOn(ON_HOST)('on $executor', ({ on }) => {
  test('a protected path may not be added, edited, moved or made executable, in a later run either', async () => {
    const remote = site.remote();
    remote.commit('refs/heads/main', { [WORKFLOW]: 'ci\n', 'ci/run': 'run\n', 'ci/old': 'old\n' }, remote.main);
    const into = cloneOf(site, remote);
    const draft = { ...on(site, remote), protect: ['.github/*', './ci/', '**/*.lock', 'CODEOWNERS'] };
    const { launch, result, branch } = await finished(site, draft, 'touch ci.txt lock');
    expect(result.warnings).toEqual([]);

    const script = `echo x >>${WORKFLOW}; chmod +x ci/run; mv ci/old old; mkdir web; touch web/a.lock codeowners`;
    const warning = `The work changes protected paths: ${WORKFLOW}, ci/old, ci/run, codeowners, web/a.lock.`;
    expect((await (await launch.resume({ agent: sh(script) })).result()).warnings).toEqual([warning]);
    const before = [stateOf(into), remote.git('for-each-ref')];
    expect((await refusal(launch.push())).message).toBe(`${warning} Nothing was pushed.`);
    await refusal(launch.apply({ into, uncommitted: true }));
    expect([stateOf(into), remote.git('for-each-ref')]).toEqual(before);
    expect((await launch.push({ allow: ['protected'] })).warnings).toEqual([warning]);
    expect(remote.git('show', `${branch}:${WORKFLOW}`)).toBe('ci\nx');
  });
});

test("nothing is protected by default, a push can add paths, and upstream's changes do not count", async () => {
  const remote = site.remote();
  remote.commit('refs/heads/fix', { 'b.txt': 'b\n' }, remote.main);
  remote.commit('refs/heads/main', { 'ci/run': 'run\n' }, remote.main);
  const script = `git merge -q origin/main; mkdir -p .github/workflows; echo ci >${WORKFLOW}`;
  const { launch, result } = await finished(site, { repo: remote.path, branch: 'fix' }, script);
  expect(result.warnings).toEqual([]);
  expect((await refusal(launch.push({ protect: ['.github'] }))).message).toContain(`paths: ${WORKFLOW}.`);
  expect(await launch.push({ protect: ['ci'] })).toMatchObject({ files: [{ path: WORKFLOW }], warnings: [] });
});
