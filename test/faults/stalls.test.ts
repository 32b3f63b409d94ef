import { existsSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import type { Launch } from '../../client/index.ts';
import { cloneWith, launchThatRan } from '../support/checkouts.ts';
import { startForge, type Forge } from '../support/forge.ts';
import { git } from '../support/git.ts';
import { writeProgram } from '../support/programs.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { awaitFile, isRunning, pidIn, until } from '../support/wait.ts';

const site = useInProcessSite();
/** Requests for these repositories are accepted, and never answered. */
const silent = new Set<string>();
let forge: Forge;
beforeAll(async () => {
  forge = await startForge(site.remotes, { intercept: ({ url = '' }) => silent.has(url.split('/')[1] ?? '') });
});
afterAll(() => forge.close());

function silentRemote() {
  const remote = site.remote();
  const name = basename(remote.path);
  silent.add(name);
  return { ...remote, url: `${forge.url}/${name}`, recover: () => silent.delete(name) };
}

const waitOf = (launch: Launch) => until(async () => (await launch.status()).waitingFor);

describe('an origin that never answers', () => {
  test.concurrent('holds up no other launch or apply of a checkout, and its own launch can be stopped', async () => {
    const remote = silentRemote();
    const repo = cloneWith(remote, site.path(), { 'remote.origin.url': remote.url });
    const stalled = await site.start({ repo, executor: 'worktree', pr: 7 });
    expect(await waitOf(stalled)).toMatch(/^an answer from /);

    const other = await launchThatRan(site, { repo, executor: 'worktree' });
    expect((await other.apply()).fileCount).toBe(1);
    expect(await stalled.stop()).toMatchObject({ state: 'stopped', warnings: [] });
  });

  test.concurrent('on one connection does not hold up the launches that come when it is healthy again', async () => {
    const remote = silentRemote();
    const first = await site.start({ repo: remote.url });
    await waitOf(first);
    remote.recover();
    const second = await site.start({ repo: remote.url });
    expect(await waitOf(second)).toContain("another launch's fetch");
    expect([(await second.result()).head, (await first.result()).head]).toEqual([remote.main, remote.main]);
  });

  test.concurrent('lets a launch that waits behind another be stopped', async () => {
    const { url } = silentRemote();
    const launches = [await site.start({ repo: url }), await site.start({ repo: url })];
    for (const launch of launches) await waitOf(launch);
    for (const launch of launches.toReversed())
      expect(await launch.stop()).toMatchObject({ state: 'stopped', warnings: [] });
  });
});

describe('a verify command that does not end', () => {
  const hang = (pid: string) => `echo $$ >'${pid}'; exec sleep 999`;

  test.concurrent('blocks no other apply, and ends with a stop of its launch', async () => {
    const [remote, pid] = [site.remote(), site.path()];
    const into = cloneWith(remote, site.path());
    const launch = await launchThatRan(site, { repo: remote.path });
    const applying = launch.apply({ into, verify: hang(pid) }).catch((error: unknown) => error);
    await pidIn(pid);
    await (await launchThatRan(site, { repo: remote.path }, 'echo other >other.txt')).apply({ into });

    expect(await launch.stop()).toMatchObject({ state: 'completed', warnings: ['Its apply was stopped.'] });
    expect(await applying).toMatchObject({ code: 'STOPPED' });
    expect([isRunning(await pidIn(pid)), existsSync(join(into, 'new.txt'))]).toEqual([false, false]);
    expect((await launch.apply({ into })).fileCount).toBe(1);
  });

  test.concurrent('is named by a resume that waits for its push, and one stop ends both', async () => {
    const [remote, pid] = [site.remote(), site.path()];
    const launch = await launchThatRan(site, { repo: remote.path });
    const pushing = launch.push({ verify: hang(pid) }).catch((error: unknown) => error);
    await pidIn(pid);
    await launch.startResume();
    expect(await waitOf(launch)).toContain(`slipway stop ${launch.id}`);

    expect((await launch.stop()).state).toBe('stopped');
    expect(await pushing).toMatchObject({ code: 'STOPPED' });
    expect(remote.git('branch', '--list', 'slipway/*')).toBe('');
    expect((await (await launch.resume()).result()).state).toBe('completed');
  });
});

test.concurrent('an apply is verified again if its branch has moved meanwhile', async () => {
  const [remote, pid, release, seen] = [site.remote(), site.path(), site.path(), site.path()];
  const into = cloneWith(remote, site.path());
  const launch = await launchThatRan(site, { repo: remote.path });
  const applying = launch.apply({
    into,
    verify: `echo $$ >'${pid}'; ${awaitFile(release)}; test ! -e other.txt || touch '${seen}'`,
  });
  await pidIn(pid);
  await (await launchThatRan(site, { repo: remote.path }, 'echo other >other.txt')).apply({ into });
  writeFileSync(release, '');
  await applying;
  expect([existsSync(seen), git(into, 'diff', '--name-only', 'origin/main')]).toEqual([true, 'new.txt\nother.txt']);
});

test.concurrent('a push that has begun to write is not stopped', async () => {
  const [remote, pid, release] = [site.remote(), site.path(), site.path()];
  const launch = await launchThatRan(site, { repo: remote.path });
  writeProgram(join(remote.path, 'hooks'), 'pre-receive', `echo $$ >'${pid}'; ${awaitFile(release)}`);
  const pushing = launch.push();
  await pidIn(pid);
  expect((await launch.stop()).warnings).toEqual([expect.stringContaining('has begun to write is not stopped')]);
  writeFileSync(release, '');
  expect((await pushing).commit).toBe(remote.git('rev-parse', `slipway/${launch.id}`));
});

describe('a slow cleanup script', () => {
  const start = (cleanup: string) =>
    site.slipway.launch({ repo: site.remote().path, keep: 'never', cleanup, agent: sh('sleep 999') });

  test.concurrent('is named by stop, which does not wait for it, while rm does', async () => {
    const release = site.path();
    const launch = await start(awaitFile(release));
    expect((await launch.stop()).warnings).toEqual([expect.stringMatching(/is waiting for .*cleanup.*--force/)]);
    const removing = launch.rm();
    writeFileSync(release, '');
    expect((await removing).removed).toBe(true);
  });

  test.concurrent('is ended by a forced stop, and the workspace stays', async () => {
    const pid = site.path();
    const launch = await start(`echo $$ >'${pid}'; exec sleep 999`);
    await launch.stop({ force: true });
    const { state, workspace = '', warnings } = await launch.result();
    expect([state, existsSync(workspace), isRunning(await pidIn(pid))]).toEqual(['stopped', true, false]);
    expect(warnings).toEqual([expect.stringContaining('A forced stop')]);
  });
});
