import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import fc from 'fast-check';
import { atLeast, atMost, type Figure } from '../bench/measure.ts';
import { git } from '../test/support/git.ts';
import { startGithub } from '../test/support/github.ts';
import { sh } from '../test/support/programs.ts';
import { until } from '../test/support/wait.ts';
import { createPlanner, INTENDED_FAILURES, type PlannedLaunch, type Planner } from './chaos-plan.ts';
import {
  check,
  fetchEvents,
  VIOLATIONS,
  findLeftovers,
  summarizeHistory,
  type CheckContext,
  type CheckReport,
} from './checker.ts';
import type { Testbed, TestbedHost, ExperimentOptions } from './testbed.ts';

const TITLES = {
  lost: 'Lost',
  wrongCommit: 'On a wrong commit',
  startedTwice: 'Setup, a turn or a check started twice',
  retried: 'Failed step retried',
  snapshotMissing: 'Snapshot missing',
  notPublishedOnce: 'Published twice, never, or after a failure',
  publishedUnchecked: 'Published work that had not passed',
  leftOver: 'Processes and workspaces left after gc',
};
/** How many launches run at a time. It exceeds the hosts' capacity, so that some launches always wait. */
const IN_FLIGHT = 16;
const MAX_LAUNCH_MS = 300_000;
/** The forge answers this long after it has stored a pull request or a review, so that kills fall in between. */
const FORGE_DELAY_MS = 1500;

/** Runs launches on three hosts, while their workers and the Temporal server are killed at random. */
export async function chaos(testbed: Testbed, { isShort, seed }: ExperimentOptions): Promise<Figure[]> {
  const [launches, kills] = isShort ? [20, 4] : [500, 50];
  const github = await startGithub(join(testbed.root, 'github'));
  github.state.afterCall = ({ method }) => (method === 'POST' ? sleep(FORGE_DELAY_MS, undefined) : undefined);
  const remote = github.repository();
  const config = {
    maxLaunches: 4,
    timing: { heartbeat: '4s' },
    credentials: [{ host: github.host, tokenEnv: 'TOKEN' }],
  };
  const env = { TOKEN: github.personalToken() };
  const hosts = await Promise.all(['one', 'two', 'three'].map((name) => testbed.addHost(name, config, env)));
  const connection = await Connection.connect({ address: testbed.env.TEMPORAL_ADDRESS });
  const homes = hosts.map(({ home }) => home.root);
  const context = {
    client: new Client({ connection }),
    ledger: join(testbed.root, 'ledger'),
    homes,
    forge: { origin: remote.path, pulls: github.state.pulls, reviews: github.state.reviews },
    marker: testbed.marker,
  };
  const plan = createPlanner(remote, context.ledger);

  const randomInts = (count: number, max: number) =>
    fc.sample(fc.noBias(fc.nat(max - 1)), { numRuns: count, seed: seed + max });
  const plans = randomInts(launches, 1000).map((random, index) =>
    plan(
      `chaos-${index}`,
      random,
      index % 10 === 9 ? INTENDED_FAILURES[((index - 9) / 10) % INTENDED_FAILURES.length] : undefined,
    ),
  );
  const waiting = [...plans];
  let ended = 0;
  const runWaiting = async () => {
    for (let next; (next = waiting.shift()); ended++) await runLaunch(testbed, next);
  };
  const progress = () => ended / launches;
  const [{ serverKills, underLoad }] = await Promise.all([
    killAtRandom(testbed, hosts, randomInts(kills, 1200), progress),
    ...Array.from({ length: IN_FLIGHT }, runWaiting),
  ]);

  const report = await check(plans, context);
  const injected = await injectViolations(testbed, context, plan);
  report.leftOver = await findLeftoversAfterGc(testbed, hosts, context);
  injected.leftOver = (await injectLeftovers(testbed, context)).length === report.leftOver.length + 2 ? ['both'] : [];
  await connection.close();
  github.close();

  for (const violation of VIOLATIONS)
    if (report[violation].length > 0) console.error(TITLES[violation], report[violation]);
  for (const violation of VIOLATIONS)
    if (injected[violation].length === 0)
      console.error(`The checker missed an injected violation: ${TITLES[violation]}`);
  return [
    { name: `Chaos: ${launches} launches, seed ${seed}`, value: `${kills} kills, ${serverKills} of the server` },
    atLeast('  Kills while launches were under way', underLoad, isShort ? 1 : kills, ''),
    { name: '  Steps interrupted by a kill', value: String(report.interruptedSteps) },
    ...VIOLATIONS.map((violation) => atMost(`  ${TITLES[violation]}`, report[violation].length, 0, '')),
    atLeast(
      '  Kinds of injected violation that the checker caught',
      VIOLATIONS.filter((it) => injected[it].length > 0).length,
      VIOLATIONS.length,
      '',
    ),
  ];
}

/**
 * Repeats the request until it is accepted, as a webhook's sender does, and waits for the launch to end. After
 * `MAX_LAUNCH_MS` it stops waiting, and the checker reports the launch as lost.
 */
async function runLaunch({ slipway }: Testbed, { request, code }: PlannedLaunch): Promise<void> {
  const launch = await until(() => slipway.start(request).catch(() => undefined));
  const result = await Promise.race([launch.result(), sleep(MAX_LAUNCH_MS, undefined, { ref: false })]);
  // The testbed is deleted at the end, so this is the only trace of the cause.
  if (!result || result.failure?.code !== code)
    console.error(launch.id, JSON.stringify(result), await launch.history());
}

/**
 * Spreads the kills over the run. Each killed process restarts after a short delay, during which others may be killed.
 */
async function killAtRandom(testbed: Testbed, hosts: TestbedHost[], randoms: number[], progress: () => number) {
  const server = { kill: testbed.killServer, start: testbed.startServer };
  const targets = [...hosts, server];
  const restarts = new Map<unknown, Promise<unknown>>();
  let [serverKills, underLoad] = [0, 0];
  for (const [index, random] of randoms.entries()) {
    await until(() => progress() >= (0.9 * index) / randoms.length, 2 * MAX_LAUNCH_MS);
    // The first kills take the targets in order, so that even the shortest run kills each target once.
    const target = targets[index] ?? targets[random % targets.length] ?? server;
    await Promise.all([restarts.get(target), sleep(random)]);
    if (progress() < 1) underLoad++;
    await target.kill();
    restarts.set(target, sleep(random / 2).then(target.start));
    if (target === server) serverKills++;
  }
  await Promise.all(restarts.values());
  return { serverKills, underLoad };
}

async function findLeftoversAfterGc(
  { slipway }: Testbed,
  hosts: TestbedHost[],
  context: CheckContext,
): Promise<string[]> {
  // Repeat gc until it removes nothing: a server that has just restarted lists a host only after that host polls again.
  for (let hasMore = true; hasMore;) {
    const { removed, kept } = await slipway.gc({ olderThan: '0s', snapshots: true });
    hasMore = removed.length > 0;
    if (!hasMore && kept.length > 0) console.error(kept);
  }
  await Promise.all(hosts.map((host) => host.kill('SIGTERM')));
  await until(() => findLeftovers(context).length === 0, 5000).catch(() => undefined);
  return findLeftovers(context);
}

/** Tests the checker: causes each violation on purpose, in a separate launch, and returns what the checker found. */
async function injectViolations({ slipway }: Testbed, context: CheckContext, plan: Planner): Promise<CheckReport> {
  const unchecked = plan('injected-unchecked', 6);
  const plans = {
    lost: plan('injected-lost', 1),
    wrongCommit: { ...plan('injected-wrong', 1), request: plan('injected-wrong', 5).request },
    startedTwice: plan('injected-twice', 1),
    retried: plan('injected-retry', 1, 'SETUP_FAILED'),
    snapshotMissing: plan('injected-missing', 1),
    // Its resume posts a second review.
    notPublishedOnce: plan('injected-twice', 1),
    publishedUnchecked: { ...unchecked, request: { ...unchecked.request, check: undefined } },
  };
  const inject = async ({ id, request }: PlannedLaunch) => {
    const launch = await slipway.start(id === 'injected-lost' ? { ...request, agent: sh('exec sleep 600') } : request);
    if (id === 'injected-lost') return launch.started().then(() => launch.stop());
    const { snapshot } = await launch.result();
    if (id === 'injected-missing') git(snapshot?.repo, 'update-ref', '-d', snapshot?.ref ?? '');
    if (id === 'injected-twice' || id === 'injected-retry') await (await launch.startResume()).result();
  };
  await Promise.all([...new Map(Object.values(plans).map((it) => [it.id, it])).values()].map(inject));
  const report = await check(Object.values(plans), context);
  for (const [violation, { id }] of Object.entries(plans) as [keyof typeof plans, PlannedLaunch][])
    report[violation] = report[violation].filter((caught) => caught === id);
  // No worker retries a step, so a history with a retry is simulated by repeating a failed launch's events.
  const failed = await fetchEvents(context, plans.retried.id);
  if (summarizeHistory(failed).isRetried || !summarizeHistory([...failed, ...failed]).isRetried) report.retried = [];
  return report;
}

/** Leaves a process and a workspace behind on purpose, and returns the leftovers that the checker then finds. */
async function injectLeftovers({ env }: Testbed, context: CheckContext): Promise<string[]> {
  // Wait for the process's output, because /proc shows no environment for a moment after an exec.
  await once(spawn('sh', ['-c', 'echo; read -r never'], { env }).stdout, 'data');
  mkdirSync(join(context.homes[0] ?? '', 'workspaces/injected'), { recursive: true });
  return findLeftovers(context);
}
