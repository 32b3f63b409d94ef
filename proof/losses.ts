import { rmSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import fc from 'fast-check';
import { atLeast, atMost, type Figure } from '../bench/measure.ts';
import type { LaunchRequest, Result, Slipway } from '../dist/client/index.js';
import { endProcesses } from '../system/end-processes.ts';
import { startGithub } from '../test/support/github.ts';
import { KUBERNETES } from '../test/support/remote.ts';
import { startS3 } from '../test/support/s3.ts';
import { until } from '../test/support/wait.ts';
import type { ExperimentOptions, Testbed } from './testbed.ts';

const INTERVAL_MS = 3000;
const IN_FLIGHT = 5;
/** The agent adds a line with the time every 200 ms, until the file has this many. */
const LINES = 75;
const AGENT = `touch work; while (($(wc -l <work) < ${LINES})); do echo $EPOCHREALTIME >>work; sleep 0.2; done
cp work times.log; printf '{"body":"%s"}' "$SLIPWAY_ID" >review.log`;
/** The forge answers this long after it has stored a pull request or a review, so that losses fall in between. */
const FORGE_DELAY_MS = 1500;
const MAX_LAUNCH_MS = 300_000;

/** What the experiment knows of one launch. */
interface Tracked {
  request: LaunchRequest & { id: string };
  /** The run whose agent is working now. */
  running?: { hostId: string | undefined; since: number };
  /** When its machine was destroyed under a working agent, and since when that agent had been working. */
  losses: { at: number; since: number }[];
  wasStartedAnew?: boolean;
  result?: Result;
}

/** Runs agents that keep writing on three hosts and in pods, while hosts are destroyed with their disks, and pods are deleted. */
export async function losses(testbed: Testbed, { isShort, seed }: ExperimentOptions): Promise<Figure[]> {
  const count = isShort ? 10 : 60;
  const [s3, github] = await Promise.all([startS3(), startGithub(join(testbed.root, 'github'))]);
  github.state.afterCall = ({ method }) => (method === 'POST' ? sleep(FORGE_DELAY_MS, undefined) : undefined);
  const repo = github.repository().url;
  const config = {
    storage: s3.settings('fleet'),
    executors: { pods: KUBERNETES },
    timing: { heartbeat: '4s', hostLost: '15s', checkpoint: `${INTERVAL_MS}ms` },
    credentials: [{ host: github.host, tokenEnv: 'TOKEN' }],
  };
  let hostCount = 0;
  const addHost = async () => {
    const name = `host-${++hostCount}`;
    const env = {
      ...s3.env,
      TOKEN: github.personalToken(),
      KUBECONFIG: process.env.KUBECONFIG,
      LC_HOST: testbed.root + name,
    };
    const host = await testbed.addHost(name, config, env);
    return { ...host, marker: `LC_HOST=${env.LC_HOST}`, id: (await readFile(host.home.hostId, 'utf8')).trim() };
  };
  const hosts = await Promise.all([addHost(), addHost(), addHost()]);

  const launches = Array.from({ length: count }, (_, index): Tracked => {
    const id = `loss-${index}`;
    const publishing =
      index % 2 ? { pr: 7, publish: { review: 'review.log' } } : { publish: { pullRequest: { title: id } } };
    const agent = { command: ['bash', '-c', AGENT] };
    const executor = index % 3 === 0 ? 'pods' : 'local';
    return { request: { id, repo, executor, agent, outputs: ['times.log'], keep: 'never', ...publishing }, losses: [] };
  });
  const waiting = [...launches];
  const runWaiting = async () => {
    for (let next; (next = waiting.shift());)
      await Promise.race([runToEnd(testbed.slipway, next), sleep(MAX_LAUNCH_MS, undefined, { ref: false })]);
  };

  const destroyed = { hosts: 0, pods: 0 };
  const noteLoss = (launch: Tracked) => {
    if (launch.running) launch.losses.push({ at: Date.now(), since: launch.running.since });
    launch.running = undefined;
  };
  async function destroyAtRandom(): Promise<void> {
    const randoms = fc.sample(fc.noBias(fc.nat(9999)), { numRuns: 1000, seed });
    for (let round = 0; waiting.length > 0 || round < 2; round++) {
      const random = randoms[round] ?? 0;
      await sleep(7000 + random);
      const findInPod = () => launches.find(({ request, running }) => running && request.executor === 'pods');
      const inPod = round % 2 === 1 && (await until(findInPod, 20_000).catch(() => undefined));
      if (inPod) {
        const { hostId } = inPod.running ?? {};
        noteLoss(inPod);
        await deletePods(hostId ?? '', inPod.request.id);
        destroyed.pods++;
        continue;
      }
      const [host] = hosts.splice(random % hosts.length, 1);
      if (!host) continue;
      for (const launch of launches) if (launch.running?.hostId === host.id) noteLoss(launch);
      await host.kill();
      await endProcesses({ marker: host.marker }, 0);
      rmSync(host.home.root, { recursive: true, maxRetries: 5 });
      destroyed.hosts++;
      // Every other host is left to be found missing.
      const forgetting = destroyed.hosts % 2 === 1 && testbed.slipway.forgetHost(host.id);
      const [replacement] = await Promise.all([addHost(), forgetting, deletePods(host.id)]);
      hosts.push(replacement);
    }
  }
  try {
    await Promise.all([destroyAtRandom(), ...Array.from({ length: IN_FLIGHT }, runWaiting)]);
  } finally {
    await s3.close();
    github.close();
  }

  const { pulls, reviews } = github.state;
  const timesPublished = ({ request: { id } }: Tracked) =>
    pulls.filter(({ title }) => title === id).length + reviews.filter(({ body }) => body.endsWith(`\n${id}`)).length;
  const unfinished = launches.filter(({ result }) => !result);
  const notOnce = launches.filter((launch) => timesPublished(launch) !== 1);
  const lostMs = launches.flatMap(measureLosses);
  for (const { request } of [...unfinished, ...notOnce]) console.error(await testbed.slipway.get(request.id).status());
  return [
    {
      name: `Losses: ${count} launches, seed ${seed}`,
      value: `${destroyed.hosts} hosts destroyed, ${destroyed.pods} pods deleted`,
    },
    atLeast('  Machines lost under a working agent', lostMs.length, 1, ''),
    {
      name: '  Lost before their agent started, and started anew',
      value: String(launches.filter((it) => it.wasStartedAnew).length),
    },
    atMost('  Could not be resumed to their end', unfinished.length, 0, ''),
    atMost('  Most work lost, in checkpoint intervals', Math.max(...lostMs) / INTERVAL_MS, 2, ''),
    atMost('  Published twice, or never', notOnce.length, 0, ''),
  ];
}

/** Does what an orchestrator would: after each loss it publishes or resumes the launch, until that has succeeded. */
async function runToEnd(slipway: Slipway, tracked: Tracked): Promise<void> {
  let launch = await slipway.start(tracked.request);
  for (;;) {
    const started = await launch.started().catch(() => undefined);
    tracked.running = started && { hostId: started.hostId, since: Date.now() };
    const result = await launch.result();
    tracked.running = undefined;
    const { failure, run } = result;
    const isPublished = async () => failure?.step === 'publish' && (await launch.publish().then(Boolean, () => false));
    if (!failure || (await isPublished())) {
      tracked.result = result;
      return;
    }
    if (!['HOST_LOST', 'PROCESS_LOST', 'SNAPSHOT_FAILED', 'CLEANUP_FAILED', 'NO_WORKER'].includes(failure.code)) return;
    // A host that dies within moments of taking a launch has not uploaded its record.
    const isUnknown = failure.message.includes('never reached the storage');
    if (isUnknown && tracked.losses.length > 0) return;
    if (isUnknown && run === undefined) {
      await launch.rm();
      [launch, tracked.wasStartedAnew] = [await slipway.start(tracked.request), true];
    } else await until(() => launch.startResume().catch(() => undefined));
  }
}

/** For each loss, the time before it of which the final file has no line. */
function measureLosses({ result, losses: all }: Tracked): number[] {
  const times = (result?.outputs?.['times.log'] ?? '')
    .split('\n')
    .filter(Boolean)
    .map((line) => 1000 * Number(line));
  // If the last line is older, the agent had finished, and all of its work was kept.
  return all.map(({ at, since }) =>
    times.some((time) => time > at) ? at - Math.max(since, ...times.filter((time) => time <= at)) : 0,
  );
}

async function deletePods(hostId: string, launchId?: string): Promise<void> {
  const { stdout } = await execa`kubectl get pods -lslipway.host=${hostId} -ojson`;
  const { items } = JSON.parse(stdout) as {
    items: { metadata: { name: string; annotations: Record<string, string> } }[];
  };
  const names = items.flatMap(({ metadata: { name, annotations } }) =>
    annotations['slipway.launch'] === (launchId ?? annotations['slipway.launch']) ? [name] : [],
  );
  if (names.length > 0) await execa`kubectl delete pods --wait=false --grace-period=1 --ignore-not-found ${names}`;
}
