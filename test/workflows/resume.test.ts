import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import type { RequestChanges } from '../../client/index.ts';
import { ACROSS_MACHINES, describeOn, testOn } from '../support/executors.ts';
import { git } from '../support/git.ts';
import { sh, useInProcessSite, useSite, type Site } from '../support/site.ts';
import { awaitFile, collect, isRunning, linesOf, until } from '../support/wait.ts';

const site = useInProcessSite();
/** For the tests of history, cancellation and the command line. */
const temporalSite = useSite();
const resume = async (id: string, changes?: RequestChanges, { slipway }: Pick<Site, 'slipway'> = site) =>
  (await slipway.get(id).startResume(changes)).result();

describeOn(ACROSS_MACHINES)('a resume on $executor', (subject) => {
  const localTest = testOn(subject, ['local']);
  test('keeps commits and staged, dirty and untracked files, after the pull request has moved on', async () => {
    const remote = temporalSite.remote();
    const work =
      'touch made; git add made; git commit -qm Made; touch staged; git add staged; echo more >>a.txt; touch untracked';
    const first = await temporalSite.run({
      ...subject.on(temporalSite, remote),
      pr: 7,
      setup: 'echo "setup $A$B"',
      env: { A: '1', B: '1' },
      agent: sh(work),
    });
    const look = () => [git(first.workspace, 'log', '--format=%H %D'), git(first.workspace, 'status', '--porcelain')];
    const before = look();
    expect(before[1]).toBe(' M a.txt\nA  staged\n?? untracked');
    remote.commit('refs/pull/7/head', { moved: '' }, remote.root);

    const second = await resume(first.id, { agent: sh('echo again'), env: { B: '2' } }, temporalSite);
    const { workspace, branch, base } = first;
    expect(second).toMatchObject({ state: 'completed', run: 2, pr: 7, head: remote.pr, workspace, branch, base });
    expect(look()).toEqual(before);
    expect(await temporalSite.activityNames(first.id)).toEqual([
      'pickHost',
      'provision',
      'runSetup',
      'startAgent',
      'awaitAgent',
      'snapshot',
    ]);
    expect(await temporalSite.log(first.id)).toBe('setup 11\nsetup 12\nagain\n');
    expect((await collect(temporalSite.slipway.get(first.id).logs({ run: 1, follow: true }))).join('')).toBe(
      'setup 11\n',
    );
  });

  localTest('starts afresh when the launch failed before it had a checkout', async () => {
    const remote = site.remote();
    const { id } = await site.run({ ...subject.on(site, remote), pr: 8 });
    remote.git('update-ref', 'refs/pull/8/head', remote.pr);
    expect(await resume(id)).toMatchObject({ state: 'completed', head: remote.pr });
  });

  localTest('makes a released workspace again at the recorded commit, with the new setup script', async () => {
    const remote = site.remote();
    const { id, workspaceRemoved } = await site.run({ ...subject.on(site, remote), pr: 7, setup: 'false' });
    remote.commit('refs/pull/7/head', { moved: '' }, remote.pr);
    const result = await resume(id, { setup: 'git rev-parse HEAD' });
    expect([workspaceRemoved, result.state, await site.log(id)]).toEqual([true, 'completed', `${remote.pr}\n`]);
  });

  localTest.each(['git commit -qm Moved --allow-empty', 'git commit -qm Moved --allow-empty; false'])(
    'neither goes on in nor wipes a workspace whose setup did `%s`',
    async (setup) => {
      const remote = site.remote();
      const { id, workspace = '' } = await site.run({ ...subject.on(site, remote), pr: 7, keep: 'always', setup });
      expect((await resume(id, { setup: 'true' })).failure).toMatchObject({ code: 'HEAD_MISMATCH', step: 'provision' });
      expect(git(workspace, 'log', '-1', '--format=%s')).toBe('Moved');
      rmSync(workspace, { recursive: true });
      await resume(id, { agent: sh('git rev-parse HEAD') });
      expect(await site.log(id)).toBe(`${remote.pr}\n`);
    },
  );

  localTest('that fails in setup keeps the workspace in which an agent has worked', async () => {
    const { id, workspace = '' } = await site.run({ ...subject.on(site, site.remote()), agent: sh('touch work') });
    expect((await resume(id, { setup: 'false', keep: 'never' })).failure?.code).toBe('SETUP_FAILED');
    expect(readdirSync(workspace)).toContain('work');
  });

  localTest('does not wipe a workspace that is no repository any more', async () => {
    const { id, workspace = '' } = await site.run({
      ...subject.on(site, site.remote()),
      agent: sh('touch work; rm -rf .git'),
    });
    expect((await resume(id)).failure?.code).toBe('WORKSPACE_CONFLICT');
    expect(readdirSync(workspace)).toContain('work');
  });
});

describe('a resume', () => {
  test('skips the prepare script, and runs the setup script by itself', async () => {
    const prepare = 'echo prepare; git clone --quiet {{repository.clone_url}} .\n{{repository.setup_script}}';
    const { id } = await site.run({
      repo: site.remote().path,
      pr: 7,
      prepare,
      setup: 'echo setup {{repository.branch}}',
    });
    await resume(id);
    expect(await site.log(id)).toBe('prepare\nsetup main\nsetup main\n');
  });

  test('fails when the recorded commit is to be had nowhere', async () => {
    const remote = site.remote();
    const { id } = await site.run({ repo: remote.path, pr: 7, setup: 'false' });
    remote.commit('refs/pull/7/head', { moved: '' }, remote.root);
    remote.git('gc', '--quiet', '--prune=now');
    rmSync(site.home.mirror(remote.path), { recursive: true });
    expect((await resume(id, { setup: 'true' })).failure).toMatchObject({
      code: 'REF_NOT_FOUND',
      message: expect.stringContaining(remote.pr),
    });
  });

  test('with another selection is refused, and changes nothing', async () => {
    const remote = temporalSite.remote();
    const first = await temporalSite.run({ repo: remote.path, pr: 7 });
    const record = readFileSync(temporalSite.home.record(first.id), 'utf8');
    for (const changes of [
      { repo: temporalSite.remote().path },
      { pr: 8 },
      { branch: 'main' },
      { base: 'other' },
      { expectSha: remote.main },
    ]) {
      const refusal = { code: 'SELECTION_CHANGED', field: Object.keys(changes)[0] };
      await expect(temporalSite.slipway.get(first.id).resume(changes)).rejects.toMatchObject(refusal);
    }
    expect((await temporalSite.cli(['resume', first.id, '--pr', '8'])).stderr).toContain(`${first.id} was not run`);
    expect(readFileSync(temporalSite.home.record(first.id), 'utf8')).toBe(record);
    expect(await temporalSite.slipway.get(first.id).status()).toEqual(first);

    const same = {
      repo: `${remote.path}/`,
      pr: 7,
      branch: 'pr-7',
      base: 'origin/main',
      expectSha: remote.pr.slice(0, 9),
    };
    expect((await resume(first.id, same, temporalSite)).state).toBe('completed');
  });

  test('of a running or unknown launch says so', async () => {
    const release = temporalSite.path();
    const launch = await temporalSite.slipway.launch({
      repo: temporalSite.remote().path,
      agent: sh(awaitFile(release)),
    });
    await expect(launch.resume()).rejects.toMatchObject({ code: 'LAUNCH_RUNNING' });
    writeFileSync(release, '');
    expect(await launch.result()).toMatchObject({ state: 'completed', run: 1 });

    const id = temporalSite.id();
    await expect(temporalSite.slipway.get(id).resume()).rejects.toMatchObject({ code: 'LAUNCH_NOT_FOUND' });
    await expect(temporalSite.slipway.get(id).status()).rejects.toMatchObject({ code: 'LAUNCH_NOT_FOUND' });
    expect((await temporalSite.run({ id, repo: temporalSite.remote().path })).state).toBe('completed');
  });

  test("that is stopped at once leaves the launch's log in reach", async () => {
    const { id } = await temporalSite.run({ repo: temporalSite.remote().path, agent: sh('echo first') });
    await (await temporalSite.slipway.get(id).startResume({ agent: sh('exec sleep 600') })).stop();
    expect([(await temporalSite.slipway.get(id).status()).run, await temporalSite.log(id)]).toEqual([2, 'first\n']);
  });

  test('can be started by any Temporal client, with no argument', async () => {
    const starts = temporalSite.path();
    const { id } = await temporalSite.run({ repo: temporalSite.remote().path, agent: sh(`echo start >>'${starts}'`) });
    await temporalSite.client.workflow.execute('resume', { taskQueue: temporalSite.taskQueue, workflowId: id });
    expect(linesOf(starts)).toHaveLength(2);
  });
});

describe('a record that cannot be read', () => {
  test.each([
    ['cut short', '{"version":1,"id":', 'JSON'],
    ['from a newer version', '{"version":99}', 'a newer Slipway'],
  ])('because it is %s fails its own launch, whose agent is stopped, and no other', async (_, text, cause) => {
    const [repo, release, pid] = [site.remote().path, site.path(), site.path()];
    const agent = sh(`sleep 600 & echo $! >>'${pid}'; ${awaitFile(release)}`);
    const [broken, sound] = [await site.slipway.launch({ repo, agent }), await site.slipway.launch({ repo, agent })];
    await until(() => linesOf(pid).length === 2);
    writeFileSync(site.home.record(broken.id), text);
    writeFileSync(release, '');

    const { failure, workspace = '' } = await broken.result();
    expect(failure).toMatchObject({ code: 'RECORD_UNREADABLE', message: expect.stringContaining(cause) });
    expect((await sound.result()).state).toBe('completed');
    expect(linesOf(pid).map(Number).filter(isRunning)).toEqual([]);
    expect((await resume(broken.id)).failure?.code).toBe('RECORD_UNREADABLE');
    expect([readFileSync(site.home.record(broken.id), 'utf8'), linesOf(join(workspace, 'a.txt'))]).toEqual([
      text,
      ['a'],
    ]);
  });
});
