import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, test } from '@jest/globals';
import { describeOn } from '../support/executors.ts';
import { sh, useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

describeOn(['local', 'ssh'], { appliesTo: ['local', 'worktree', 'ssh'] })('ports, on $executor', ({ on }) => {
  test('a resume keeps its ports, unless one of the ten is in use', async () => {
    const print = 'echo $SLIPWAY_PORT';
    const { id, port = 0 } = await site.run({ ...on(site, site.remote()), setup: print, agent: sh(print) });
    const portOfResume = async () => (await (await site.slipway.get(id).startResume()).result()).port;
    expect([await site.log(id), await portOfResume()]).toEqual([`${port}\n${port}\n`, port]);
    const server = createServer().listen(port + 9, '127.0.0.1');
    await once(server, 'listening');
    const moved = await portOfResume().finally(() => server.close());
    expect(Math.abs(moved - port)).toBeGreaterThanOrEqual(10);
  });
});

test("an open launch's ports are not given to another, and a request keeps its own values", async () => {
  const repo = site.remote().path;
  const { id, port = 0 } = await site.run({ repo });
  const env = { SLIPWAY_PORT: String(port + 3), SLIPWAY_ENV: 'a', SLIPWAY_FEEDBACK: 'b', SLIPWAY_COMPANIONS: 'c' };
  const print = 'echo $SLIPWAY_PORT $SLIPWAY_ENV $SLIPWAY_FEEDBACK $SLIPWAY_COMPANIONS';
  const holder = await site.slipway.launch({ repo, env, setup: print, agent: sh(`${print}; sleep 600`) });
  const resumed = await (await site.slipway.get(id).startResume()).result();
  expect([Math.abs(resumed.port - port - 3) >= 10, (await holder.stop()).port]).toEqual([true, port + 3]);
  expect(await site.log(holder.id)).toBe(`${port + 3} a b c\n`.repeat(2));
});
