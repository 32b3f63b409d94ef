import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { execa, type ResultPromise } from 'execa';
import { groupId } from '../../activities/pick-host.ts';
import { freePort } from '../../cli/stack/server.ts';
import { listHosts } from '../../client/hosts.ts';
import { sh, useSite } from '../support/site.ts';
import { until } from '../support/wait.ts';

const [port, monitor] = [await freePort(), await freePort()];
const address = `127.0.0.1:${port}`;
const temporal = process.env.SLIPWAY_TEMPORAL_BIN ?? '';
let server: ResultPromise;

beforeAll(async () => {
  const settings = [
    ...['Read', 'Write'].map((side) => `matching.numTaskqueue${side}Partitions=4`),
    'limit.historyCount.suggestContinueAsNew=10',
  ];
  const flags = [
    '--headless',
    '--ip=127.0.0.1',
    `--port=${port}`,
    ...settings.map((it) => `--dynamic-config-value=${it}`),
  ];
  server = execa(temporal, ['server', 'start-dev', ...flags], { reject: false, killSignal: 'SIGKILL' });
  const ask = ['operator', 'namespace', 'describe', '--namespace=default', `--address=${address}`];
  await until(async () => !(await execa(temporal, ask, { reject: false })).failed);
});
afterAll(() => void server.kill());

describe('a fleet on a server with partitioned task queues and short histories', () => {
  const site = useSite({ address, config: () => ({ monitor: { port: monitor } }) });
  useSite({ address, taskQueue: site.taskQueue });

  test('finds all of its hosts', async () => {
    await until(async () => (await listHosts(site.client, site.taskQueue)).length === 2);
    const warmed = await site.slipway.warm({ repo: site.remote().path, warm: { script: 'true' } });
    expect(warmed.map(({ ready }) => ready)).toEqual([1, 1]);
  });

  test("loses no member of a group as the group's workflow is continued as new", async () => {
    const draft = { repo: site.remote().path, pr: 7, group: site.id(), agent: sh('exec sleep 600') };
    const group = site.client.workflow.getHandle(groupId(site.taskQueue, draft.group));
    let older = await site.slipway.launch(draft);
    const runs = new Set<string>();
    for (let count = 0; count < 3; count++) {
      const newer = await site.slipway.launch(draft);
      expect(await older.result()).toMatchObject({ state: 'stopped', supersededBy: newer.id });
      runs.add((await group.describe()).runId);
      older = newer;
    }
    expect(runs.size).toBe(3);
    // This server has no search attribute of Slipway's.
    await until(async () => (await site.slipway.list({ repo: draft.repo })).length === 4);
    await older.stop();
  });

  test('has its health say so when the server has gone', async () => {
    const health = async () => {
      const response = await fetch(`http://127.0.0.1:${monitor}/health`);
      return [response.status, (await response.json()).status];
    };
    expect(await health()).toEqual([200, 'ok']);
    server.kill();
    await server;
    expect(await health()).toEqual([503, 'no-temporal']);
  });
});
