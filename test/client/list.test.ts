import { expect, test } from '@jest/globals';
import type { ListOptions } from '../../client/index.ts';
import { sh, useSite } from '../support/site.ts';
import { until } from '../support/wait.ts';

const site = useSite();

test('list filters by state, repository, owner and label, and its pages hold while launches end', async () => {
  const [repo, elsewhere] = [site.remote().path, site.remote().path];
  const note = `x' OR "1"='1`;
  const { id: running } = await site.slipway.launch({ repo, owner: 'team-a', agent: sh('exec sleep 600') });
  const { id: failed } = await site.run({ repo: elsewhere, pr: 8, labels: { note } });
  // From another client, so with no memo.
  const plain = site.id();
  const args = [{ repo, owner: 'team-b', labels: { note, kind: 'review' }, agent: sh('true') }];
  await site.client.workflow.execute('launch', { taskQueue: site.taskQueue, workflowId: plain, args });
  const ids = async (options: ListOptions) => (await site.slipway.list(options)).map(({ id }) => id);
  await until(async () => (await ids({ state: 'completed' })).length);

  expect(await ids({})).toEqual([plain, failed, running]);
  expect(await ids({ state: 'running' })).toEqual([running]);
  expect(await ids({ state: 'preparing' })).toEqual([]);
  expect(await ids({ state: 'failed' })).toEqual([failed]);
  expect(await ids({ repo: `file://${repo}/` })).toEqual([plain, running]);
  expect(await ids({ owner: 'team-a' })).toEqual([running]);
  expect((await site.client.workflow.getHandle(failed).describe()).searchAttributes.SlipwayFilter).toHaveLength(2);
  expect(await ids({ labels: { note } })).toEqual([plain, failed]);
  expect((await site.json(['list', '--label', `note=${note}`, '--label', 'kind=review'])).value).toMatchObject([
    { id: plain },
  ]);

  const first = await site.json(['list', '--limit', '2']);
  await site.slipway.get(running).stop();
  const after = /--after (\S+)/.exec(first.stderr)?.[1] ?? '';
  expect((await site.json(['list', '--after', after])).value).toMatchObject([{ id: running, state: 'stopped' }]);
  await expect(ids({ after: "1' OR 1" })).rejects.toMatchObject({ code: 'INVALID_REQUEST', field: 'after' });
  expect((await site.cli(['list', '--state', 'runing'])).stderr).toContain('Did you mean "running"?');
});
