import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sampleRemote } from '../test/support/git.ts';
import { awaitFile, isRunning, until } from '../test/support/wait.ts';
import { atMost, timed, type Figure } from './measure.ts';
import type { BenchContext } from './context.ts';

const IDLE_AGENTS = Number(process.env.BENCH_AGENTS ?? 200);

/**
 * Measures, with default settings, how long `stop` takes, and how soon a launch continues after its worker was killed.
 */
export async function durability({ root, slipway, cli, workerPid }: BenchContext): Promise<Figure[]> {
  const repo = sampleRemote(join(root, 'durability.git')).path;
  const stops = [];
  for (let round = 0; round < 5; round++) {
    const { id } = await slipway.launch({ repo, agent: { command: ['sleep', '600'] } });
    stops.push(await timed(() => cli('stop', id)));
  }

  /** Ends an agent while its worker is dead, and returns the seconds from `slipway up` until the launch has ended. */
  async function recover(id: string): Promise<number> {
    const release = join(root, id);
    const launch = await slipway.launch({ id, repo, agent: { command: ['sh', '-c', awaitFile(release)] } });
    for await (const { step } of launch.watch()) if (step === 'awaitAgent') break;
    const worker = workerPid();
    process.kill(worker, 'SIGKILL');
    await until(() => !isRunning(worker));
    writeFileSync(release, '');
    return (await timed(() => cli('up').then(() => launch.result()))) / 1000;
  }
  const alone = [await recover('alone-1'), await recover('alone-2'), await recover('alone-3')];

  const idle = [];
  while (idle.length < IDLE_AGENTS) {
    const batch = Array.from({ length: 10 }, () => slipway.launch({ repo, agent: { command: ['sleep', '3600'] } }));
    idle.push(...(await Promise.all(batch)));
  }
  // The worker reads this launch's record last.
  const inCrowd = await recover('zzz');
  while (idle.length > 0) await Promise.all(idle.splice(0, 50).map((it) => it.stop().then(() => it.result())));
  return [
    atMost('`slipway stop`, slowest of 5', Math.max(...stops) / 1000, 2, 's'),
    atMost("From a killed worker's restart to the launch's end, slowest of 3", Math.max(...alone), 15, 's'),
    atMost(`The same beside ${IDLE_AGENTS} idle agents`, inCrowd, 15, 's'),
  ];
}
