import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { awaitFile } from '../test/support/wait.ts';
import { atMost, inTurns, median, spread, timed, type Figure } from './measure.ts';
import { generateRepository } from './repository.ts';
import type { Rig } from './rig.ts';

const agent = (script: string) => ({ command: ['sh', '-c', script] });

/** The snapshot step against plain git in the same workspace, and the worker's memory with a very large file. */
export async function snapshot({ root, slipway, workerMemory }: Rig): Promise<Figure[]> {
  const repo = join(root, 'wide.git');
  generateRepository(repo, 20_000, 1);
  // An agent that takes a few seconds, as any real one does: the snapshot's groundwork is done meanwhile.
  const launch = await slipway.launch({ repo, agent: agent('sleep 10') });
  const { workspace = '' } = await launch.result();
  const file = join(workspace, 'src/0/0.ts');

  const samples = await inTurns(7, {
    async plain() {
      writeFileSync(file, `${readFileSync(file, 'utf8')}plain\n`);
      return timed(async () => {
        await execa`git -C ${workspace} add --all`;
        await execa`git -C ${workspace} write-tree`;
      });
    },
    async step() {
      const { steps } = await (await launch.resume({ agent: agent(`echo step >>'${file}'; sleep 2`) })).result();
      return steps.at(-1)?.ms ?? NaN;
    },
  });

  const release = join(root, 'release');
  await launch.resume({ agent: agent(`head -c 500000000 /dev/urandom >large; ${awaitFile(release)}`) });
  const before = await workerMemory();
  let peak = before;
  const sampler = setInterval(() => void workerMemory().then((memory) => (peak = Math.max(peak, memory))), 100);
  writeFileSync(release, '');
  const { snapshot: taken } = await launch.result();
  clearInterval(sampler);
  if (!taken?.files.some(({ path }) => path === 'large')) throw new Error('The large file is not in the snapshot.');

  return [
    { name: '`git add --all` and `git write-tree`, 20,000 files', value: spread(samples.plain) },
    { name: 'The snapshot step, one file changed', value: spread(samples.step) },
    atMost('Snapshot step ÷ plain git', median(samples.step) / median(samples.plain), 2, '×'),
    atMost("Growth of the worker with a 500 MB file's snapshot", peak - before, 50, 'MB'),
  ];
}
