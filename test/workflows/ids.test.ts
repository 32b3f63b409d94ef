import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { isPlainId } from '../../contract/id.ts';
import { branchNameProblem } from '../../contract/refs.ts';
import { slug } from '../../host/worktrees/names.ts';
import { launchName } from '../../system/launch-name.ts';
import { describeOn, EACH_SYSTEM } from '../support/executors.ts';
import { git } from '../support/git.ts';
import { sh, useSite } from '../support/site.ts';
import { awaitFile, pidIn, until } from '../support/wait.ts';

const site = useSite();

test("a plain id is its own name, and any other gets a safe name that is no other id's", () => {
  for (const id of ['a', 'Review_7.x-y', 'a'.repeat(100)]) expect(launchName(id)).toBe(id);
  const property = fc.property(fc.string({ unit: 'grapheme', minLength: 1, maxLength: 200 }), (text) => {
    const ids = [`${text}:`, `${text};`, launchName(`${text}:`)];
    const names = ids.map(launchName);
    expect([new Set(names).size, new Set(names.map(slug)).size]).toEqual([3, 3]);
    for (const name of names)
      expect([name, isPlainId(name), branchNameProblem(name)]).toEqual([
        expect.stringMatching(/^_[A-Za-z\d-]{20,59}$/),
        false,
        undefined,
      ]);
  });
  fc.assert(property, { seed: 1 });
});

test('a Temporal Schedule starts launches', async () => {
  const remote = site.remote();
  const args = [{ repo: remote.path, agent: sh('echo "$SLIPWAY_ID"') }];
  const schedule = await site.client.schedule.create({
    ...{ scheduleId: site.id('nightly'), spec: {}, state: { triggerImmediately: true } },
    action: { type: 'startWorkflow', workflowType: 'launch', taskQueue: site.taskQueue, args },
  });
  const { workflowId: id } = await until(
    async () => (await schedule.describe()).info.recentActions[0]?.action.workflow,
  );
  await schedule.delete();
  expect(id).toMatch(/T\d\d:\d\d:\d\dZ$/);
  expect(await site.slipway.get(id).result()).toMatchObject({ id, state: 'completed', head: remote.main });
  expect(await site.log(id)).toBe(`${id}\n`);
});

describeOn(EACH_SYSTEM)('a launch with an unusual id, on $executor', (subject) => {
  test('runs, is resumed, pushed and collected', async () => {
    const [remote, id] = [site.remote(), `../review/acme#12 ~'"\\%2F$(false)\né ${randomUUID()}`.padEnd(990, 'x')];
    const first = await site.run({ ...subject.on(site, remote), id, agent: sh('touch one') });
    expect(first).toMatchObject({
      id,
      state: 'completed',
      branch: subject.branch(slug(launchName(id)), `slipway/${launchName(id)}`),
    });
    const launch = site.slipway.get(id);
    expect((await launch.exec(['sh', '-c', 'printf %s "$SLIPWAY_ID"'])).stdout).toBe(id);
    await (await launch.resume({ agent: sh('touch two') })).result();
    await expect(site.start({ repo: remote.path, id, pr: 7 })).rejects.toMatchObject({ code: 'LAUNCH_EXISTS' });
    expect(await launch.diff({ stat: true })).toContain('2 files changed');
    const { commit = '' } = await launch.push();
    expect(git(remote.path, 'log', '-1', '--format=%s', commit)).toBe(`Add the work of ${launchName(id)}`);

    expect(await site.slipway.gc({ dryRun: true })).toMatchObject({
      leftovers: [],
      kept: expect.arrayContaining([expect.objectContaining({ id })]),
    });
    expect((await site.slipway.gc({ olderThan: '0s' })).removed).toContain(id);
    expect([existsSync(first.workspace ?? ''), readdirSync(site.home.launches)]).toEqual([
      false,
      expect.not.arrayContaining([launchName(id)]),
    ]);
  });
});

test('an id that begins with a quote has its earlier runs found', async () => {
  const request = { repo: site.remote().path, id: `"${site.id()}` };
  await site.run(request);
  await (await site.slipway.get(request.id).resume()).result();
  expect((await site.start(request)).isNew).toBe(false);
});

test('a stop leaves alone the operations of a launch whose id begins with its own, and hints quote an id', async () => {
  const [remote, into, pid, release, parent] = [
    site.remote(),
    site.path(),
    site.path(),
    site.path(),
    site.id('review'),
  ];
  git('/', 'clone', remote.path, into);
  const id = `${parent}/acme #12`;
  await Promise.all([parent, id].map((it) => site.run({ repo: remote.path, id: it, agent: sh('touch work') })));
  const applying = site.slipway.get(id).apply({ into, verify: `echo $$ >'${pid}'; ${awaitFile(release)}` });
  const outcome = applying.catch((error: unknown) => error);
  await pidIn(pid);
  const query = `WorkflowType = 'apply' AND TaskQueue = '${site.taskQueue}'`;
  await until(async () => (await site.client.workflow.count(query)).count);
  expect((await site.slipway.get(parent).stop()).warnings).toEqual([]);
  expect((await site.slipway.get(id).stop()).warnings).toEqual(['Its apply was stopped.']);
  expect(await outcome).toMatchObject({ code: 'STOPPED' });
  expect((await site.cli(['rm', id])).stderr).toContain(`slipway rm '${id}' --force`);
});

test('an id that begins with a dash goes after `--`', async () => {
  const { id } = await site.run({ id: `-${site.id()}`, repo: site.remote().path });
  expect((await site.cli(['resume', '--', id, 'echo', 'again'])).exitCode).toBe(0);
  expect((await site.cli(['logs', '--', id])).stdout).toContain('again');
  await site.cli(['exec', '--', id, 'touch', 'work']);
  expect((await site.cli(['rm', '--', id])).stderr).toContain(`\`slipway rm --force -- ${id}\``);
  expect((await site.cli(['rm', '--force', '--', id])).exitCode).toBe(0);
});
