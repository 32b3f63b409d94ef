import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import type { LaunchRecord } from '../../host/records/record.ts';
import { cloneOf, finished, refusal } from '../support/gate.ts';
import { git } from '../support/git.ts';
import { useInProcessSite, type Draft } from '../support/site.ts';

const TOKEN = 'npm_Zq81xLw04TbnR7vKe52Ya';
const site = useInProcessSite({ env: { NPM_TOKEN: TOKEN } });

/** Runs a launch, and then takes from its record what format 1 did not have. */
async function finishedInFormat1(draft: Draft, script: string) {
  const outcome = await finished(site, draft, script);
  const file = site.home.record(outcome.launch.id);
  const record = JSON.parse(readFileSync(file, 'utf8')) as LaunchRecord;
  delete record.snapshot?.work;
  for (const run of record.runs) delete run.setupTrees;
  writeFileSync(file, JSON.stringify({ ...record, version: 1 }));
  return outcome;
}

test('a snapshot of format 1 is delivered as its whole tree, in one commit with one parent', async () => {
  const remote = site.remote();
  const fix = remote.commit('refs/heads/fix', { 'a.txt': 'fix\n' }, remote.main);
  remote.commit('refs/heads/main', { 'a.txt': 'main\n', 'b.txt': 'b\n' }, remote.main);
  const into = cloneOf(site, remote);
  git(into, 'switch', '--quiet', 'fix');
  const draft = { repo: remote.path, branch: 'fix', setup: 'touch lock' };
  const { launch, result } = await finishedInFormat1(draft, '! git merge origin/main');
  const expected = `${git(result.snapshot?.repo, 'rev-parse', `${result.snapshot?.commit}^{tree}`)} ${fix}`;

  expect(await launch.diff({ stat: true })).toContain('3 files changed');
  expect(await launch.push()).toMatchObject({ fileCount: 3, warnings: [] });
  expect((await launch.apply({ into, commits: true, agentOnly: true })).warnings).toEqual([
    expect.stringContaining('An earlier version of Slipway took this snapshot'),
  ]);
  const describe = ['log', '-1', '--format=%T %P', 'fix'];
  expect([remote.git(...describe), git(into, ...describe)]).toEqual([expected, expected]);
  expect((await launch.push()).commit).toBeUndefined();
});

test("in format 1, the checkout's filter fails an apply as before, and a secret is refused", async () => {
  const remote = site.remote();
  remote.commit('refs/heads/main', { '.gitattributes': 'vault filter=rot\n' }, remote.main);
  const into = cloneOf(site, remote);
  git(into, 'config', 'filter.rot.clean', 'tr a-z n-za-m');
  const { launch } = await finishedInFormat1({ repo: remote.path }, 'echo plain >vault; echo $NPM_TOKEN >.npmrc');
  await expect(launch.apply({ into })).rejects.toMatchObject({
    code: 'APPLY_FAILED',
    message: expect.stringContaining('manages vault'),
  });
  expect((await refusal(launch.push())).message).toBe('The work adds a secret, in .npmrc. Nothing was pushed.');
});
