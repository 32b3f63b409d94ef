import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { liveProcesses } from '../system/process-table.ts';
import { sampleRemote } from '../test/support/git.ts';
import { atMost, cpuMs, sampleInterleaved, median, memoryOf, formatSamples, type Figure } from './measure.ts';
import type { BenchContext } from './context.ts';

const AGENTS = 200;
const CPU_SAMPLE_MS = 20_000;

/** Measures the memory and CPU that many idle agents cost their host, and how much they slow down a new launch. */
export async function idle({
  root,
  slipway,
  repositories,
  timeToAgent,
  workerPid,
  workerMemory,
}: BenchContext): Promise<Figure[]> {
  const [repository] = await repositories(1);
  const request = { repo: repository?.url ?? '', pr: repository?.pr, submodules: false };
  const sample = async () => (await sampleInterleaved(9, { launch: () => timeToAgent(request) })).launch;
  await sample();
  const alone = await sample();

  const repo = sampleRemote(join(root, 'idle.git')).path;
  const ids = [];
  while (ids.length < AGENTS) {
    const batch = Array.from({ length: 10 }, () => slipway.launch({ repo, agent: { command: ['sleep', '3600'] } }));
    ids.push(...(await Promise.all(batch)).map(({ id }) => id));
  }
  // After an agent starts, the worker prepares its snapshot in the background. Let that finish first.
  await sleep(10_000);
  const before = cpuMs(workerPid());
  await sleep(CPU_SAMPLE_MS);
  const load = (100 * (cpuMs(workerPid()) - before)) / CPU_SAMPLE_MS;
  const memory = await workerMemory();
  const children = liveProcesses().filter(({ parent }) => parent === workerPid());
  const agentctl = median(children.map(({ pid }) => memoryOf(pid)));
  const withIdleAgents = await sample();
  const stopped = await Promise.all(ids.map((id) => slipway.get(id).stop()));

  return [
    atMost(`The worker's memory with ${AGENTS} idle agents`, memory, 500, 'MB'),
    atMost("The worker's CPU use, of one core", load, 10, '%'),
    atMost('Memory of each agentctl, median', agentctl, 15, 'MB'),
    { name: 'A launch on an idle worker', value: formatSamples(alone) },
    { name: 'A launch beside the idle agents', value: formatSamples(withIdleAgents) },
    atMost('With the idle agents ÷ without', median(withIdleAgents) / median(alone), 1.5, '×'),
    atMost(
      'Launches not stopped, after stopping all at once',
      stopped.filter(({ state }) => state !== 'stopped').length,
      0,
      '',
    ),
  ];
}
