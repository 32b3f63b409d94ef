import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, jest, test } from '@jest/globals';
import { bundleWorkflowCode, DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import type { Launch, Slipway } from '../client/index.ts';
import { onPullRequest } from '../examples/orchestrator.ts';
import { ROOT } from './support/sandbox.ts';
import { sh, useSite } from './support/site.ts';
import { awaitFile, isRunning, pidIn, until } from './support/wait.ts';

const site = useSite();

test('the orchestrator makes one launch of an event, however often it is delivered', async () => {
  const remote = site.remote();
  const pull_request = { number: 7, base: { ref: 'main' }, head: { sha: remote.pr } };
  const event = { action: 'opened', repository: { id: 1, clone_url: remote.path }, pull_request };
  const result = await (await onPullRequest(site.slipway, event))?.result();
  expect(result).toMatchObject({ state: 'completed', head: remote.pr });
  expect(await site.log(result?.id ?? '')).toContain('fork.txt');
  expect(await (await onPullRequest(site.slipway, event))?.result()).toEqual(result);
  expect(await onPullRequest(site.slipway, { ...event, action: 'labeled' })).toBeUndefined();
});

test('the orchestrator reviews a commit that a force push has brought back, once, whatever its title is', async () => {
  const [remote, release] = [site.remote(), site.path()];
  const [a, b] = [remote.pr, remote.commit('refs/heads/b', { b: '' }, remote.main)];
  const deliver = async (sha: string, title: string) => {
    const pull_request = { number: 7, base: { ref: 'main' }, head: { sha } };
    const event = { action: 'synchronize', repository: { id: 2, clone_url: remote.path }, pull_request };
    return (await onPullRequest(site.slipway, event, { agent: sh(`${awaitFile(release)} # ${title}`) })) as Launch;
  };
  const launches = [];
  for (const sha of [a, b, a]) {
    remote.git('update-ref', 'refs/pull/7/head', sha);
    const [launch, twin] = await Promise.all([deliver(sha, 'A title'), deliver(sha, 'An edited title')]);
    expect(twin.id).toBe(launch.id);
    await launch.started();
    launches.push(launch);
  }
  await launches[1]?.result();
  writeFileSync(release, '');
  const results = await Promise.all(launches.map((launch) => launch.result()));
  expect(results.map(({ head, state }) => [head, state])).toEqual([
    [a, 'stopped'],
    [b, 'stopped'],
    [a, 'completed'],
  ]);
  expect((await deliver(a, 'A third title')).id).toBe(results[2]?.id);
});

test('the orchestrator starts nothing for a repeated event while the launch of a late one waits', async () => {
  const [remote, release] = [site.remote(), site.path()];
  const deliver = async (sha: string) => {
    const pull_request = { number: 7, base: { ref: 'main' }, head: { sha } };
    const event = { action: 'synchronize', repository: { id: 3, clone_url: remote.path }, pull_request };
    const task = { agent: sh(awaitFile(release)), timeouts: { ref: '2s' } };
    return (await onPullRequest(site.slipway, event, task)) as Launch;
  };
  const current = await deliver(remote.pr);
  await current.started();
  const late = await deliver(remote.main);
  await until(async () => (await site.slipway.list({ labels: { head: remote.main } })).length > 0);
  expect((await deliver(remote.pr)).id).toBe(current.id);
  writeFileSync(release, '');
  expect([(await late.result()).failure?.code, (await current.result()).state]).toEqual(['HEAD_MISMATCH', 'completed']);
});

/** Delivers an event for the commit `a` to a stand-in that has these launches, and cannot start one. */
function deliverBeside(...launches: { labels: { head: string }; [field: string]: unknown }[]) {
  const slipway = {
    list: async ({ labels: { head } }) => launches.filter(({ labels }) => labels.head === (head ?? labels.head)),
    get: (id: string) => ({ id }),
  };
  const pull_request = { number: 7, base: { ref: 'main' }, head: { sha: 'a' } };
  const event = { action: 'synchronize', repository: { id: 4, clone_url: '' }, pull_request };
  return onPullRequest(slipway as unknown as Slipway, event);
}

test('the orchestrator starts no second launch of a commit, however long that of another stays queued', async () => {
  const delivery = deliverBeside(
    { id: 'first', state: 'running', labels: { head: 'a' } },
    { id: 'queued', state: 'preparing', labels: { head: 'b' } },
  );
  const clock = jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 3600_000);
  await expect(delivery.finally(() => clock.mockRestore())).rejects.toThrow('Deliver the event again.');
});

test('the orchestrator keeps the review of a launch that was superseded after it had posted', async () => {
  const posted = { supersededBy: 'second', published: { review: { id: 1 } } };
  expect(await deliverBeside({ id: 'first', state: 'stopped', labels: { head: 'a' }, ...posted })).toEqual({
    id: 'first',
  });
});

test("the parent workflow gets its children's results, and they are cancelled, not terminated, with it", async () => {
  const logger = new DefaultLogger('ERROR');
  Runtime.install({ logger });
  const workflowBundle = await bundleWorkflowCode({ workflowsPath: join(ROOT, 'examples/parent-workflow.ts'), logger });
  const connection = await NativeConnection.connect({ address: site.env.TEMPORAL_ADDRESS });
  const taskQueue = site.id('orchestrator');
  const start = (prs: number[], command: string[]) =>
    site.client.workflow.start('checkPullRequests', {
      taskQueue,
      workflowId: site.id('batch'),
      args: [{ repo: site.remote().path, prs, command, taskQueue: site.taskQueue }],
    });

  const worker = await Worker.create({ connection, taskQueue, workflowBundle });
  await worker.runUntil(async () => {
    expect(await (await start([7, 8], ['true'])).result()).toEqual(['completed', 'REF_NOT_FOUND']);

    const pid = site.path();
    const parent = await start([7], sh(`echo $$ >'${pid}'; exec sleep 600`).command);
    const agent = await pidIn(pid);
    const id = (await parent.describe()).raw.pendingChildren?.[0]?.workflowId ?? '';
    await parent.terminate();
    await until(() => !isRunning(agent));
    await site.slipway.get(id).result();
    expect((await site.client.workflow.getHandle(id).describe()).status.name).toBe('CANCELLED');
  });
  await connection.close();
});
