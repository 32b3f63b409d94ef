import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sampleRemote } from '../test/support/git.ts';
import { awaitFile, isRunning, until } from '../test/support/wait.ts';
import { atMost, timed, type Figure } from './measure.ts';
import type { Rig } from './rig.ts';

/** How soon a stop has ended an agent, and a launch goes on after its worker was killed. Default settings. */
export async function durability({ root, slipway, cli, workerPid }: Rig): Promise<Figure[]> {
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
    atMost("From a killed worker's return to the launch's end, slowest of 3", Math.max(...recoveries) / 1000, 15, 's'),
  ];
}
