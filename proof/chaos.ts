import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import fc from 'fast-check';
import { atLeast, atMost, type Figure } from '../bench/measure.ts';
import type { LaunchRequest } from '../dist/client/index.js';
import { git, sampleRemote } from '../test/support/git.ts';
import { sh } from '../test/support/programs.ts';
import { until } from '../test/support/wait.ts';
import {
  check,
  eventsOf,
  FAULTS,
  findLeftovers,
  readHistory,
  type Expected,
  type Scene,
  type Verdict,
} from './checker.ts';
import type { Lab, LabHost, Scale } from './lab.ts';

const TITLES = {
  lost: 'Lost',
  wrongCommit: 'On a wrong commit',
  startedTwice: 'Setup or agent started twice',
  retried: 'Failed step retried',
  snapshotMissing: 'Snapshot missing',
  leftOver: 'Processes and workspaces left after gc',
};
const MEANT_FAILURES = ['SETUP_FAILED', 'AGENT_FAILED', 'REF_NOT_FOUND', 'HEAD_MISMATCH'];
/** More than the hosts have room for, so that some always wait. */
const IN_FLIGHT = 16;
const LONGEST_LAUNCH_MS = 300_000;

type Order = Expected & { request: LaunchRequest };

/** Launches on three hosts, while their workers and the Temporal server are killed at random. */
export async function chaos(lab: Lab, { isShort, seed }: Scale): Promise<Figure[]> {
  const [launches, kills] = isShort ? [20, 4] : [500, 50];
  const config = { maxLaunches: 4, timing: { heartbeat: '4s' } };
  const hosts = await Promise.all(['one', 'two', 'three'].map((name) => lab.addHost(name, config)));
  const connection = await Connection.connect({ address: lab.env.TEMPORAL_ADDRESS });
  const homes = hosts.map(({ home }) => home.root);
  const scene = { client: new Client({ connection }), ledger: join(lab.root, 'ledger'), homes, marker: lab.marker };
  const order = orderBook(lab, scene.ledger);

  const dice = (count: number, max: number) =>
    fc.sample(fc.noBias(fc.nat(max - 1)), { numRuns: count, seed: seed + max });
  const orders = dice(launches, 1000).map((roll, index) =>
    order(`chaos-${index}`, roll, index % 10 === 9 ? MEANT_FAILURES[((index + 1) / 10) % 4] : undefined),
  );
  const waiting = [...orders];
  let ended = 0;
  const feed = async () => {
    for (let next; (next = waiting.shift()); ended++) await launchToItsEnd(lab, next.request);
  };
  const progress = () => ended / launches;
  const [{ serverKills, underLoad }] = await Promise.all([
    killAtRandom(lab, hosts, dice(kills, 1200), progress),
    ...Array.from({ length: IN_FLIGHT }, feed),
  ]);

  const verdict = await check(orders, scene);
  const planted = await plantFaults(lab, scene, order);
  verdict.leftOver = await afterGc(lab, hosts, scene);
  planted.leftOver = (await plantLeftovers(lab, scene)).length === verdict.leftOver.length + 2 ? ['both'] : [];
  await connection.close();

  for (const fault of FAULTS) if (verdict[fault].length > 0) console.error(TITLES[fault], verdict[fault]);
  for (const fault of FAULTS) if (planted[fault].length === 0) console.error(`Not caught: ${TITLES[fault]}`);
  return [
    { name: `Chaos: ${launches} launches, seed ${seed}`, value: `${kills} kills, ${serverKills} of the server` },
    atLeast('  Kills while launches were under way', underLoad, isShort ? 1 : kills, ''),
    { name: '  Steps that a kill cut short', value: String(verdict.reattached) },
    ...FAULTS.map((fault) => atMost(`  ${TITLES[fault]}`, verdict[fault].length, 0, '')),
    atLeast('  Kinds of planted fault that were caught', FAULTS.filter((it) => planted[it].length > 0).length, 6, ''),
  ];
}

/** Makes the requests, on pull requests that each have a commit of their own. `roll` decides the rest. */
function orderBook({ root, forge }: Lab, ledger: string) {
  const remote = sampleRemote(join(root, 'origin.git'));
  const heads = Array.from({ length: 20 }, (_, at) =>
    remote.commit(`refs/pull/${at + 1}/head`, { pr: `${at}` }, remote.main),
  );
  return (id: string, roll: number, code?: string): Order => {
    const head = heads[roll % heads.length] ?? '';
    const script = (name: string, failsWith: string, work = ':') =>
      `echo ${id} ${name} $(git rev-parse HEAD) >>'${ledger}'; sleep ${roll / 1000}; ${work}; exit ${Number(code === failsWith)}`;
    // gc keeps a workspace that holds work, so those are released by their launch.
    const work = roll % 2 === 0 ? id : undefined;
    const request: LaunchRequest = {
      ...{ id, repo: `${forge.url}/origin.git`, keep: work ? 'never' : 'worked' },
      pr: code === 'REF_NOT_FOUND' ? 999 : heads.indexOf(head) + 1,
      expectSha: code === 'HEAD_MISMATCH' ? remote.main : undefined,
      setup: script('setup', 'SETUP_FAILED'),
      // The daemon is for the launch to end.
      agent: sh(script('agent', 'AGENT_FAILED', `(setsid sleep 3600 &); ${work ? `echo ${work} >work` : ':'}`)),
    };
    const started = { SETUP_FAILED: 1, REF_NOT_FOUND: 0, HEAD_MISMATCH: 0 }[code ?? ''] ?? 2;
    return { id, head, code, work, request, scripts: (['setup', 'agent'] as const).slice(0, started) };
  };
}

/** As a webhook's sender does, it sends the event again until it is accepted. One that never ends is the checker's to find. */
async function launchToItsEnd({ slipway }: Lab, request: LaunchRequest): Promise<void> {
  const launch = await until(() => slipway.start(request).catch(() => undefined));
  await Promise.race([launch.result(), sleep(LONGEST_LAUNCH_MS, undefined, { ref: false })]);
}

/** Spreads the kills over the run. Each victim is away for a moment, and others may be killed meanwhile. */
async function killAtRandom(lab: Lab, hosts: LabHost[], rolls: number[], progress: () => number) {
  const server = { kill: lab.killServer, start: lab.startServer };
  const victims = [...hosts, server];
  const returns = new Map<unknown, Promise<unknown>>();
  let [serverKills, underLoad] = [0, 0];
  for (const [index, roll] of rolls.entries()) {
    await until(() => progress() >= (0.9 * index) / rolls.length, 2 * LONGEST_LAUNCH_MS);
    // The first few go round, so that even the shortest run kills each.
    const victim = victims[index] ?? victims[roll % victims.length] ?? server;
    await Promise.all([returns.get(victim), sleep(roll)]);
    if (progress() < 1) underLoad++;
    await victim.kill();
    returns.set(victim, sleep(roll / 2).then(victim.start));
    if (victim === server) serverKills++;
  }
  await Promise.all(returns.values());
  return { serverKills, underLoad };
}

async function afterGc({ slipway }: Lab, hosts: LabHost[], scene: Scene): Promise<string[]> {
  // A server that has just restarted lists a host only once that has polled again.
  for (let isMore = true; isMore;) {
    const { removed, kept } = await slipway.gc({ olderThan: '0s', snapshots: true });
    isMore = removed.length > 0;
    if (!isMore && kept.length > 0) console.error(kept);
  }
  await Promise.all(hosts.map((host) => host.kill('SIGTERM')));
  await until(() => findLeftovers(scene).length === 0, 5000).catch(() => undefined);
  return findLeftovers(scene);
}

/** Does by hand, to launches of their own, what must never happen by itself. */
async function plantFaults({ slipway }: Lab, scene: Scene, order: ReturnType<typeof orderBook>): Promise<Verdict> {
  const orders = {
    lost: order('planted-lost', 1),
    wrongCommit: { ...order('planted-wrong', 1), request: order('planted-wrong', 3).request },
    startedTwice: order('planted-twice', 1),
    retried: order('planted-retry', 1, 'SETUP_FAILED'),
    snapshotMissing: order('planted-missing', 1),
  };
  const plant = async ({ id, request }: Order) => {
    const launch = await slipway.start(id === 'planted-lost' ? { ...request, agent: sh('exec sleep 600') } : request);
    if (id === 'planted-lost') return launch.started().then(() => launch.stop());
    const { snapshot } = await launch.result();
    if (id === 'planted-missing') git(snapshot?.repo, 'update-ref', '-d', snapshot?.ref ?? '');
    if (id === 'planted-twice' || id === 'planted-retry') await (await launch.startResume()).result();
  };
  await Promise.all(Object.values(orders).map(plant));
  const verdict = await check(Object.values(orders), scene);
  for (const [fault, { id }] of Object.entries(orders) as [keyof typeof orders, Order][])
    verdict[fault] = verdict[fault].filter((caught) => caught === id);
  // No worker retries a step, so that history is forged: a failed one, twice over.
  const failed = await eventsOf(scene, orders.retried.id);
  if (readHistory(failed).isRetried || !readHistory([...failed, ...failed]).isRetried) verdict.retried = [];
  return verdict;
}

/** A process and a workspace. */
async function plantLeftovers({ env }: Lab, scene: Scene): Promise<string[]> {
  // For a moment after an exec, /proc shows no environment.
  await once(spawn('sh', ['-c', 'echo; read -r never'], { env }).stdout, 'data');
  mkdirSync(join(scene.homes[0] ?? '', 'workspaces/planted'), { recursive: true });
  return findLeftovers(scene);
}
