import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { awaitFile } from '../test/support/wait.ts';
import { atMost, sampleInterleaved, median, formatSamples, timed, type Figure } from './measure.ts';
import { generateRepository } from './repository.ts';
import type { BenchContext } from './context.ts';

const agent = (script: string) => ({ command: ['sh', '-c', script] });

/**
 * Compares the snapshot step with plain git in the same workspace, and measures the worker's memory on a very large
 * file.
 */
export async function snapshot({ root, slipway, workerMemory }: BenchContext): Promise<Figure[]> {
  const repo = join(root, 'wide.git');
  generateRepository(repo, 20_000, 1);
  // The agent takes a few seconds, as a real agent does, so that the worker can prepare the snapshot meanwhile.
  const launch = await slipway.launch({ repo, agent: agent('sleep 10') });
  const { workspace = '' } = await launch.result();
  const file = join(workspace, 'src/0/0.ts');

  const samples = await sampleInterleaved(7, {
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
    { name: '`git add --all` and `git write-tree`, 20,000 files', value: formatSamples(samples.plain) },
    { name: 'The snapshot step, one file changed', value: formatSamples(samples.step) },
    atMost('Snapshot step ÷ plain git', median(samples.step) / median(samples.plain), 2, '×'),
    atMost("Growth of the worker's memory during the snapshot of a 500 MB file", peak - before, 50, 'MB'),
  ];
}
