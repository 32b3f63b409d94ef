import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { untilStarted, waitsOf } from '../support/pending-steps.ts';
import { ROOT } from '../support/sandbox.ts';
import { sh, useSite } from '../support/site.ts';
import { awaitFile, until } from '../support/wait.ts';

describe('the wait for an agent', () => {
  const site = useSite({ hasWorker: false, timing: { heartbeat: '1s' } });

  test('has a slow heartbeat, and goes on after a crash without waiting for that to time out', async () => {
    const [release, held] = [site.path(), site.path()];
    await site.startWorker();
    const launch = await site.slipway.launch({ repo: site.remote().path, agent: sh(awaitFile(release)) });
    await untilStarted(site, launch.id, 'awaitAgent');
    await site.killWorker();
    await until(async () => (await launch.pending()).unattendedMs >= 3000);

    mkdirSync(held);
    await site.startWorker({ program: [join(ROOT, 'test/support/holding-worker.js')], env: { HELD: held } });
    writeFileSync(release, '');
    expect((await launch.result()).state).toBe('completed');
    const wait = { heartbeat: 4 * 60_000, toStart: 5 * 60_000 };
    expect(await waitsOf(site, launch.id)).toEqual([wait, wait]);
  });

  test('is scheduled again if its task was lost on the way to a live worker', async () => {
    const { id, state } = await site.run({ id: site.id('dropped-awaitAgent'), repo: site.remote().path });
    expect([state, (await waitsOf(site, id)).length]).toEqual(['completed', 2]);
  });
});
