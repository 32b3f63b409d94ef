import { describe, expect, test } from '@jest/globals';
import type { Launch } from '../../client/index.ts';
import { git } from '../support/git.ts';
import { sh, useSite } from '../support/site.ts';
import { isRunning, pidIn, until } from '../support/wait.ts';

describe('a group, on two hosts', () => {
  const site = useSite({ config: () => ({ maxLaunches: 1 }) });
  useSite({ taskQueue: site.taskQueue, config: () => ({ maxLaunches: 1 }) });
  const agent = sh('exec sleep 600');
  const stateOf = async (launch: Launch) => (await launch.status()).state;

  test("stops the older launch once the newer one's head is verified, and keeps its snapshot", async () => {
    const [remote, pid] = [site.remote(), site.path()];
    const draft = { repo: remote.path, pr: 7, group: site.id("it's a `group`"), agent };
    const older = await site.slipway.launch({
      ...draft,
      agent: sh(`echo work >work; echo $$ >'${pid}'; exec sleep 600`),
    });
    const process = await pidIn(pid);
    const pushed = remote.commit('refs/pull/7/head', { more: '' }, remote.pr);
    const newer = await site.slipway.launch({ ...draft, expectSha: pushed });

    const result = await older.result();
    expect(result).toMatchObject({ state: 'stopped', supersededBy: newer.id, group: draft.group });
    expect(result.hostId).not.toBe((await newer.status()).hostId);
    expect([git(result.snapshot?.repo, 'show', `${result.snapshot?.commit}:work`), isRunning(process)]).toEqual([
      'work',
      false,
    ]);

    const late = await site.run({ ...draft, expectSha: remote.pr });
    expect(late.failure?.code).toBe('HEAD_MISMATCH');
    const resumed = await (await older.resume({ agent: sh('true') })).result();
    expect([resumed.state, resumed.supersededBy]).toEqual(['completed', undefined]);
    expect((await site.run({ ...draft, group: site.id(), agent: sh('true') })).state).toBe('completed');
    expect(await stateOf(newer)).toBe('running');
    expect((await newer.stop()).supersededBy).toBeUndefined();
  });

  test('lets the commit that was seen last win, whichever launch started last', async () => {
    const remote = site.remote();
    const draft = { repo: remote.path, pr: 7, group: site.id(), agent, timeouts: { ref: '10m' } };
    const pushed = remote.commit('refs/heads/pushed', { more: '' }, remote.pr);
    const waiting = await site.start({ ...draft, expectSha: pushed });
    for await (const { step } of waiting.watch()) if (step === 'fetchRef') break;
    const late = await site.slipway.launch({ ...draft, expectSha: remote.pr });
    expect(await stateOf(waiting)).toBe('preparing');

    remote.git('update-ref', 'refs/pull/7/head', pushed);
    expect(await late.result()).toMatchObject({ state: 'stopped', supersededBy: waiting.id });
    expect((await waiting.started()).head).toBe(pushed);
    await waiting.stop();
  });

  test('lets exactly one go on, of launches that arrive together', async () => {
    for (const count of [2, 4]) {
      const draft = { repo: site.remote().path, pr: 7, group: site.id(), agent };
      const launches = await Promise.all(Array.from({ length: count }, () => site.start(draft)));
      const states = await until(async () => {
        const now = await Promise.all(launches.map(stateOf));
        return !now.includes('preparing') && now.filter((state) => state === 'running').length <= 1 && now;
      });
      expect(states.toSorted()).toEqual(['running', ...Array(count - 1).fill('stopped')]);
      expect(await launches[states.indexOf('running')]?.stop()).not.toHaveProperty('supersededBy');
    }
  });

  test('has a workflow that lasts while a member answers its roll call, and ends after the last', async () => {
    const launch = await site.slipway.launch({ repo: site.remote().path, group: site.id(), agent });
    const { runId } = await site.client.workflow.getHandle(launch.id).describe();
    const members = [{ id: launch.id, runId, startedAt: 0, isVerified: true }];
    const group = await site.client.workflow.start('group', {
      ...{ taskQueue: site.taskQueue, workflowId: site.id('group') },
      args: [{ inbox: [], members }, 100],
    });
    await until(async () => ((await launch.history()).match(/"rollCall"/g) ?? []).length >= 2);
    expect([(await group.describe()).status.name, await stateOf(launch)]).toEqual(['RUNNING', 'running']);
    await launch.stop();
    await group.result();
  });

  test('stops an older launch that is still waiting for its ref', async () => {
    const draft = { repo: site.remote().path, pr: 7, group: site.id() };
    const older = await site.start({ ...draft, expectSha: 'a'.repeat(40), timeouts: { ref: '10m' } });
    for await (const { step } of older.watch()) if (step === 'fetchRef') break;
    const newer = await site.run(draft);
    expect(await older.result()).toMatchObject({ state: 'stopped', supersededBy: newer.id });
  });
});
