import { expect, test } from '@jest/globals';
import { describeOn, ON_HOST } from '../support/executors.ts';
import { cloneOf, finished, refusal } from '../support/gate.ts';
import { useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

describeOn(ON_HOST)('on $executor', ({ on }) => {
  test('diff, apply and push warn of an edit after the run, until `snapshot` records it', async () => {
    const remote = site.remote();
    const into = cloneOf(site, remote);
    const draft = { ...on(site, remote), setup: 'echo setup', outputs: ['report.log'] };
    const { launch, result, branch } = await finished(site, draft, 'echo agent | tee report.log');
    const diff = async () => {
      const warnings: string[] = [];
      return { patch: await launch.diff({ onWarning: (warning) => warnings.push(warning) }), warnings };
    };
    await launch.exec(['sh', '-c', 'echo ignored >report.log; touch a.txt']);
    expect(await diff()).toEqual({ patch: '', warnings: [] });

    await launch.exec(['sh', '-c', 'echo x >> a.js']);
    const warnings = [expect.stringMatching(`changed since its snapshot.*\`slipway snapshot ${launch.id}\``)];
    expect(await diff()).toEqual({ patch: '', warnings });
    expect(await launch.push()).toMatchObject({ fileCount: 0, warnings });
    expect(await launch.apply({ into })).toMatchObject({ fileCount: 0, warnings });

    const log = await site.log(launch.id);
    const files = [{ path: 'a.js', status: 'added' }];
    expect(await launch.snapshot()).toMatchObject({ hasChanged: true, snapshot: { files }, warnings: [] });
    expect([await site.slipway.get(launch.id).result(), await site.log(launch.id)]).toEqual([result, log]);
    expect(await diff()).toEqual({ patch: expect.stringContaining('+x'), warnings: [] });
    expect(await launch.push()).toMatchObject({ files, warnings: [] });
    expect(remote.git('show', `${branch}:a.js`)).toBe('x');
    expect((await launch.snapshot()).hasChanged).toBe(false);

    await launch.exec(['sh', '-c', 'git add a.js; git commit -qm Later']);
    expect((await diff()).warnings).toEqual(warnings);
  });
});

test('a launch whose workspace is gone is pushed without a warning, and gets no new snapshot', async () => {
  const { launch } = await finished(site, { repo: site.remote().path, keep: 'never' }, 'touch new');
  await expect(launch.snapshot()).rejects.toMatchObject({ code: 'NO_WORKSPACE' });
  expect(await launch.push()).toMatchObject({ fileCount: 1, warnings: [] });
});

test('a refusal says that the workspace has changed since, in case that was the repair', async () => {
  const remote = site.remote();
  const { launch } = await finished(site, { repo: remote.path, protect: ['ci'] }, 'touch ci');
  await launch.exec(['rm', 'ci']);
  const refusals = [await refusal(launch.push()), await refusal(launch.apply({ into: cloneOf(site, remote) }))];
  for (const { hint } of refusals) expect(hint).toMatch(/^The workspace has changed since its snapshot/);
});
