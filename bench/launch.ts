import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { atMost, inTurns, median, spread, timed, type Figure } from './measure.ts';
import { generateRepository } from './repository.ts';
import type { Rig } from './rig.ts';

/** A launch with a warm mirror, against a plain clone, fetch and checkout of the same pull request. */
export async function launch({ root, forge, slipway, workerMemory }: Rig): Promise<Figure[]> {
  const idle = await workerMemory();
  const { BENCH_REPO: real, BENCH_PR: pr = '1' } = process.env;
  if (real) await execa`git clone --quiet --mirror ${real} ${join(root, 'launch.git')}`;
  else generateRepository(join(root, 'launch.git'), 1000, 1500);
  const repo = `${forge.url}/launch.git`;
  const folder = join(root, 'plain');

  const samples = await inTurns(7, {
    async plain() {
      const ms = await timed(async () => {
        await execa`git clone --quiet ${repo} ${folder}`;
        await execa`git -C ${folder} fetch --quiet origin refs/pull/${pr}/head`;
        await execa`git -C ${folder} checkout --quiet -b pr-${pr} FETCH_HEAD`;
      });
      rmSync(folder, { recursive: true });
      return ms;
    },
    async slipway() {
      const start = performance.now();
      const launched = await slipway.launch({ repo, pr: Number(pr), submodules: false, agent: { command: ['true'] } });
      const ms = performance.now() - start;
      await launched.result();
      return ms;
    },
  });
  return [
    { name: 'Plain clone, fetch and checkout', value: spread(samples.plain) },
    { name: 'Warm launch, until the agent runs', value: spread(samples.slipway) },
    atMost('Warm launch ÷ plain clone', median(samples.slipway) / median(samples.plain), 1, '×'),
    atMost('Idle worker, when new', idle, 250, 'MB'),
    atMost('Idle worker, after these launches', await workerMemory(), 250, 'MB'),
  ];
}
