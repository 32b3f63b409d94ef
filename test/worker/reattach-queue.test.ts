import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import {
  awaitedSupervisorOf,
  createReattachQueue,
  MAX_REATTACHED_PER_ROUND as MAX,
} from '../../worker/reattach-queue.ts';
import { describeOn } from '../support/executors.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { awaitFile, until } from '../support/wait.ts';

const site = useInProcessSite();

test('a restarted worker takes a few working agents in each round, and every other run at once', () => {
  const queue = createReattachQueue();
  const ids = Array.from({ length: 3 * MAX }, (_, index) => `run-${index}`);
  const working = new Set(ids);
  for (const id of ids) queue.add(id, () => working.has(id));
  const takeDue = (runs: string[]) => queue.takeDue(runs.map((id) => ({ run: { id } }))).map(({ run }) => run.id);

  expect(takeDue([...ids, 'in-setup'])).toEqual([...ids.slice(0, MAX), 'in-setup']);
  working.delete(ids.at(-1));
  // Those of the first round are checked again until they are reattached, and take no room from the next.
  expect(takeDue(ids)).toEqual([...ids.slice(0, 2 * MAX), ids.at(-1)]);
});

describeOn(['local', 'sandbox'], { appliesTo: ['local', 'sandbox'] })('on $executor', ({ on }) => {
  test("the host's disk shows whether an agent is still working", async () => {
    const host = site.hostParts();
    const launch = await site.start({
      ...on(site, site.remote()),
      agent: sh(awaitFile('release')),
      check: { script: 'true' },
    });
    const awaited = async () => awaitedSupervisorOf(host, await host.records.require(launch.id));
    await launch.started();
    await until(awaited);
    const supervisor = await awaited();
    expect(supervisor?.isAgentSeenWorking()).toBe(true);
    writeFileSync(join((await launch.status()).workspace ?? '', 'release'), '');
    expect((await launch.result()).state).toBe('completed');
    expect([supervisor?.isAgentSeenWorking(), await awaited()]).toEqual([false, undefined]);
  });
});
