import { writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { createMetrics } from '../../host/runtime/metrics.ts';
import { addUsage, ownUsage } from '../../host/usage/own-usage.ts';
import { sh, useInProcessSite } from '../support/site.ts';
import { until } from '../support/wait.ts';

const scripted = { format: 'claude' as const, resume: [], command: ['sh', '-c', 'echo "$EVENTS"; eval "$THEN"'] };
const site = useInProcessSite({ config: () => ({ agents: { scripted } }) });

/** Like Claude Code, it reports the tokens of its turn, and the cost of its whole conversation. */
function turn(tokens: number, totalUsd?: number) {
  const usage = { input_tokens: tokens - 1, output_tokens: 1 };
  const message = {
    type: 'assistant',
    session_id: 's',
    message: { id: 'm', usage, content: [{ type: 'text', text: 'Hi' }] },
  };
  const events = [message, message, ...(totalUsd ? [{ type: 'result', usage, total_cost_usd: totalUsd }] : [])];
  const env = { EVENTS: events.map((event) => JSON.stringify(event)).join('\n'), THEN: totalUsd ? '' : 'sleep 600' };
  return { agent: { name: 'scripted', prompt: 'Go' }, env };
}

test('each run has its own usage, `usage` keeps counting a removed launch, and what is unknown is not zero', async () => {
  const repo = site.remote().path;
  const launch = await site.start({ repo, owner: 'web', labels: { team: 'a' }, ...turn(100, 0.1) });
  await launch.result();
  expect((await (await launch.resume(turn(20, 0.3))).result()).agent).toMatchObject({
    costUsd: 0.2,
    usage: { inputTokens: 19 },
  });
  await (await launch.startResume({ setup: 'false' })).result();
  await launch.resume({ setup: 'true', ...turn(5) });
  await until(async () => (await launch.status()).activity?.lastAction === 'Hi');
  const { runs = [], startedAt, endedAt } = await launch.stop();
  expect(runs.map(({ run, state, code, usage }) => [run, code ?? state, usage])).toEqual([
    [1, 'completed', { tokens: 100, usd: 0.1 }],
    [2, 'completed', { tokens: 20, usd: 0.2 }],
    [3, 'SETUP_FAILED', { tokens: 0, usd: 0 }],
    [4, 'stopped', { tokens: 5, isPartial: true }],
  ]);
  const times = runs.flatMap((run) => [run.startedAt, run.endedAt]);
  expect([times, times.slice(-2)]).toEqual([times.toSorted(), [startedAt, endedAt]]);

  await site.run({ repo, id: 'plain' });
  const before = await site.slipway.usage({ by: 'label:team' });
  expect(before.groups).toMatchObject([
    { key: 'a', launches: 1, runs: 4, tokens: { known: 125, unknownRuns: 1 }, usd: { known: 0.3, unknownRuns: 1 } },
    { launches: 1, runs: 1, usd: { known: 0, unknownRuns: 1 } },
  ]);
  await launch.rm({ force: true });
  expect(await site.slipway.usage({ by: 'label:team', since: '1h' })).toEqual(before);
  const keysBy = async (by: string) => (await site.slipway.usage({ by })).groups.map(({ key }) => key);
  expect([await keysBy('owner'), await keysBy('agent')]).toEqual([
    ['web', undefined],
    ['scripted', undefined],
  ]);
  expect((await site.slipway.usage({ since: '1ms' })).total.runs).toBe(0);

  writeFileSync(site.home.record('plain'), '{');
  expect(await site.slipway.usage()).toMatchObject({
    total: { launches: 1 },
    warnings: [expect.stringContaining('plain is not counted')],
  });
});

test('a resume whose model never responds does not count the conversation again', async () => {
  const launch = await site.start({ repo: site.remote().path, ...turn(100, 5) });
  await launch.result();
  const env = { EVENTS: JSON.stringify({ type: 'result', session_id: 's', is_error: true, total_cost_usd: 5 }) };
  const { runs } = await (await launch.startResume({ env })).result();
  expect(runs?.map(({ usage }) => usage.usd)).toEqual([5, 0]);
  await launch.rm({ force: true });
});

test('`du` says what `gc` would free, and removes nothing', async () => {
  const repo = site.remote().path;
  const big = sh('head -c 3000000 /dev/urandom >.git/big');
  const [idle, worked] = await Promise.all([
    site.run({ repo, agent: big }),
    site.run({ repo, agent: sh('touch work') }),
  ]);
  const [{ parts, launches }] = await site.slipway.du({ olderThan: '0s' });
  const workspaces = parts.find(({ name }) => name === 'workspaces');
  expect([Math.floor(workspaces.freeable / 1e6), workspaces.bytes > workspaces.freeable]).toEqual([3, true]);
  expect([launches[0], launches.find(({ id }) => id === worked.id)?.kept]).toEqual([
    { id: idle.id, bytes: expect.any(Number) },
    expect.stringContaining('Its workspace'),
  ]);
  expect((await site.slipway.gc({ olderThan: '0s' })).removed).toEqual([idle.id]);
});

test.each([
  ['gemini', 30, 3],
  ['codex', 20, 3],
  ['claude', 30, 2],
] as const)("the turns' usage adds up, unless %s has counted the whole conversation", (format, tokens, costUsd) => {
  const used = (count: number) => ({
    session: 's',
    costUsd: count / 10,
    usage: { inputTokens: count, cachedTokens: count, outputTokens: count },
  });
  expect(addUsage(ownUsage(used(20), used(10), format), used(10))).toEqual({ usage: used(tokens).usage, costUsd });
});

test('the metrics count what is known, and the runs of which it is not', async () => {
  const metrics = createMetrics();
  for (const usage of [
    { tokens: 100, usd: 0.5 },
    { tokens: 5, isPartial: true },
  ])
    metrics.runEnded({ state: 'completed', executor: 'local', agent: { name: 'claude' }, runs: [{ usage }] } as never);
  expect((await metrics.registry.metrics()).match(/^slipway_(?:tokens|cost|unknown).*/gm)).toEqual(
    ['tokens_total 105', 'cost_usd_total 0.5', 'unknown_cost_runs_total 1'].map(
      (line) => `slipway_${line.replace(' ', '{agent="claude",executor="local"} ')}`,
    ),
  );
});
