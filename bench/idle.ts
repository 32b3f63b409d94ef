import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { liveProcesses } from '../system/process-table.ts';
import { sampleRemote } from '../test/support/git.ts';
import { atMost, cpuMs, inTurns, median, memoryOf, spread, type Figure } from './measure.ts';
import type { Rig } from './rig.ts';

const AGENTS = 200;
const WATCH_MS = 20_000;

/** What many agents that do nothing cost their host, and a new launch beside them. */
export async function idle({ root, slipway, subjects, untilAgent, workerPid, workerMemory }: Rig): Promise<Figure[]> {
  const [subject] = await subjects(1);
  const request = { repo: subject?.url ?? '', pr: subject?.pr, submodules: false };
  const sample = async () => (await inTurns(9, { launch: () => untilAgent(request) })).launch;
  await sample();
  const alone = await sample();

  const repo = sampleRemote(join(root, 'idle.git')).path;
  const ids = [];
  while (ids.length < AGENTS) {
    const some = Array.from({ length: 10 }, () => slipway.launch({ repo, agent: { command: ['sleep', '3600'] } }));
    ids.push(...(await Promise.all(some)).map(({ id }) => id));
  }
  // The groundwork of their snapshots follows their start.
  await sleep(10_000);
  const before = cpuMs(workerPid());
  await sleep(WATCH_MS);
  const load = (100 * (cpuMs(workerPid()) - before)) / WATCH_MS;
  const memory = await workerMemory();
  const children = liveProcesses().filter(({ parent }) => parent === workerPid());
  const agentctl = median(children.map(({ pid }) => memoryOf(pid)));
  const beside = await sample();
  const stopped = await Promise.all(ids.map((id) => slipway.get(id).stop()));

  return [
    atMost(`The worker's memory with ${AGENTS} idle agents`, memory, 500, 'MB'),
    atMost("The worker's share of a core", load, 10, '%'),
    atMost('Each agentctl', agentctl, 15, 'MB'),
    { name: 'A launch alone', value: spread(alone) },
    { name: 'A launch beside them', value: spread(beside) },
    atMost('Beside ÷ alone', median(beside) / median(alone), 1.5, '×'),
    atMost('Stops that gave up, of all at once', stopped.filter(({ state }) => state !== 'stopped').length, 0, ''),
  ];
}
