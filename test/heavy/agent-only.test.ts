import { expect, test } from '@jest/globals';
import { changesBetween, launchScript, pathsOf, resumeScript } from '../support/branches.ts';
import { useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

test("agentOnly leaves out every run's setup, also in a recreated workspace, and keeps every run's work", async () => {
  const remote = site.remote();
  const draft = { repo: remote.path, setup: 'echo again >>a.txt', keep: 'never' } as const;
  const launch = await launchScript(site, draft, 'touch one.txt');
  await resumeScript(launch, 'touch two.txt', { keep: 'always' });
  await resumeScript(launch, 'touch three.txt', { setup: 'echo more >>a.txt; touch lock' });
  expect(pathsOf(await launch.push({ agentOnly: true }))).toEqual(['one.txt', 'three.txt', 'two.txt']);
});

test('agentOnly does not undo an upstream commit that setup merged', async () => {
  const remote = site.remote();
  const next = remote.commit('refs/heads/next', { 'a.txt': 'next\n', 'next.txt': 'next\n' }, remote.main);
  const setup = 'git merge -q --no-ff --no-commit origin/next; echo locked >>a.txt';
  const launch = await launchScript(site, { repo: remote.path, setup }, 'touch mine.txt');
  const { branch } = await launch.push({ agentOnly: true });
  expect(changesBetween(remote.path, next, branch)).toEqual(['A mine.txt']);
});

test("agentOnly with commits warns that the agent's commits have what it leaves out", async () => {
  const draft = { repo: site.remote().path, setup: 'touch lock', outputs: ['report.md'] };
  const launch = await launchScript(site, draft, 'touch report.md new.txt; git add .; git commit -qm All');
  const pushed = await launch.push({ agentOnly: true, commits: true });
  expect(pathsOf(pushed)).toEqual(['new.txt']);
  expect(pushed.warnings).toEqual(["These paths are left out, but the agent's commits have them: report.md, lock."]);
});
