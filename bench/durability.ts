import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sampleRemote } from '../test/support/git.ts';
import { awaitFile, isRunning, until } from '../test/support/wait.ts';
import { atMost, timed, type Figure } from './measure.ts';
import type { BenchContext } from './context.ts';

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

  const recoveries = [];
  for (let round = 0; round < 3; round++) {
    const release = join(root, `release-${round}`);
    const launch = await slipway.launch({ repo, agent: { command: ['sh', '-c', awaitFile(release)] } });
    for await (const { step } of launch.watch()) if (step === 'awaitAgent') break;
    const worker = workerPid();
    process.kill(worker, 'SIGKILL');
    await until(() => !isRunning(worker));
    writeFileSync(release, '');
    await cli('up');
    recoveries.push(await timed(() => launch.result()));
  }
  return [
    atMost('`slipway stop`, slowest of 5', Math.max(...stops) / 1000, 2, 's'),
    atMost("From a killed worker's restart to the launch's end, slowest of 3", Math.max(...recoveries) / 1000, 15, 's'),
  ];
}
