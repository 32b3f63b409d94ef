import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { liveProcesses } from '../system/process-table.ts';
import { sampleRemote } from '../test/support/git.ts';
import { actionsDuring } from './actions.ts';
import {
  atMost,
  cpuMs,
  machineCpuMs,
  sampleInterleaved,
  median,
  memoryOf,
  formatSamples,
  type Figure,
} from './measure.ts';
import type { BenchContext } from './context.ts';

const AGENTS = Number(process.env.BENCH_AGENTS ?? 1000);
/** One default interval of checkpoints, which is two of heartbeats. */
const SAMPLE_MS = 120_000;
/** The host's own report, every 10 s, is the same for any number of agents. */
const HOST_REPORTS = SAMPLE_MS / 10_000;

/** Measures the memory and CPU that many idle agents cost their host, and how much they slow down a new launch. */
export async function idle({
  root,
  slipway,
  repositories,
  timeToAgent,
  workerPid,
  runnerPid,
  workerMemory,
}: BenchContext): Promise<Figure[]> {
  const [repository] = await repositories(1);
  const request = { repo: repository?.url ?? '', pr: repository?.pr, submodules: false };
  const sample = async () => (await sampleInterleaved(9, { launch: () => timeToAgent(request) })).launch;
  await sample();
  const alone = await sample();
  const ofLaunch = await actionsDuring(root, () => timeToAgent(request));

  const repo = sampleRemote(join(root, 'idle.git')).path;
  const ids: string[] = [];
  while (ids.length < AGENTS) {
    const batch = Array.from({ length: 10 }, () => slipway.launch({ repo, agent: { command: ['sleep', '3600'] } }));
    ids.push(...(await Promise.all(batch)).map(({ id }) => id));
  }
  // Until its first checkpoint, the worker does not know that an agent is idle.
  await sleep(SAMPLE_MS + 5000);
  const [workerBefore, machineBefore] = [cpuMs(workerPid()), machineCpuMs()];
  const waiting = await actionsDuring(root, () => sleep(SAMPLE_MS));
  const load = (100 * (cpuMs(workerPid()) - workerBefore)) / SAMPLE_MS;
  const machineLoad = (100 * (machineCpuMs() - machineBefore)) / SAMPLE_MS;
  const actionsPerHour = ((waiting.total - HOST_REPORTS) / AGENTS) * (3600_000 / SAMPLE_MS);
  const memory = await workerMemory();
  const runner = await runnerPid();
  const children = liveProcesses().filter(({ parent }) => parent === runner);
  const agentctl = median(children.map(({ pid }) => memoryOf(pid)));
  const withIdleAgents = await sample();
  const stopped = [];
  const stop = (id: string) =>
    slipway
      .get(id)
      .stop()
      .then(() => slipway.get(id).result());
  while (ids.length > 0) stopped.push(...(await Promise.all(ids.splice(0, 50).map(stop))));
  for (const result of stopped) if (result.state !== 'stopped') console.error(result);

  return [
    atMost(`The worker's memory with ${AGENTS} idle agents`, memory, 400, 'MB'),
    atMost("The worker's CPU use, of one core", load, 10, '%'),
    { name: 'CPU use of all processes, of one core', value: `${machineLoad.toFixed(0)} %` },
    atMost("Temporal's actions for an hour of one agent", Math.round(actionsPerHour), 60, ''),
    { name: `Temporal's actions for a launch (${ofLaunch.kinds})`, value: String(ofLaunch.total) },
    atMost('Memory of each agentctl, median', agentctl, 15, 'MB'),
    { name: 'A launch on an idle worker', value: formatSamples(alone) },
    { name: 'A launch beside the idle agents', value: formatSamples(withIdleAgents) },
    atMost('With the idle agents ÷ without', median(withIdleAgents) / median(alone), 1.5, '×'),
    atMost(
      'Launches not stopped, after stopping 50 at a time',
      stopped.filter(({ state }) => state !== 'stopped').length,
      0,
      '',
    ),
  ];
}
