import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { emptyRemote, gitWith } from '../test/support/git.ts';
import { PRINT_TIME, type BenchContext } from './context.ts';
import { formatSamples, sampleInterleaved, timed, type Figure } from './measure.ts';

const [FOLDERS, FILES_PER_FOLDER] = [200, 1000];
const SPARSE = ['packages/0', 'packages/1'];

/** Compares a sparse launch and its snapshot with plain git, in a repository of 200,000 small files. */
export async function monorepo({ root, slipway, timeToAgent }: BenchContext): Promise<Figure[]> {
  const repo = join(root, 'monorepo.git');
  const files = Array.from({ length: FOLDERS * FILES_PER_FOLDER }, (_, index) => {
    const text = `export const value = ${index};\n`;
    return `M 644 inline packages/${index % FOLDERS}/src/${index}.ts\ndata ${text.length}\n${text}\n`;
  });
  emptyRemote(repo);
  const commit = 'commit refs/heads/main\ncommitter Bench <bench@example.com> 1700000000 +0000\ndata 0\n';
  gitWith(repo, ['fast-import', '--quiet'], commit + files.join(''));

  let clones = 0;
  const clone = () => join(root, `clone-${clones}`);
  const start = await sampleInterleaved(3, {
    plain: () =>
      timed(async () => {
        clones++;
        await execa`git clone --quiet --no-hardlinks --sparse ${repo} ${clone()}`;
        await execa`git -C ${clone()} sparse-checkout set ${SPARSE}`;
      }),
    launch: () => timeToAgent({ repo, sparse: SPARSE }),
  });

  const file = 'packages/0/src/0.ts';
  const launch = await slipway.launch({ repo, sparse: SPARSE, agent: { command: PRINT_TIME } });
  await launch.result();
  const record = await sampleInterleaved(3, {
    plain() {
      appendFileSync(join(clone(), file), 'plain\n');
      return timed(async () => {
        await execa`git -C ${clone()} add --all`;
        await execa`git -C ${clone()} write-tree`;
      });
    },
    async step() {
      // The agent takes a few seconds, as a real agent does, so that the worker can prepare the snapshot meanwhile.
      await launch.resume({ agent: { command: ['sh', '-c', `echo step >>${file}; sleep 3`] } });
      return (await launch.result()).steps.at(-1)?.ms ?? NaN;
    },
  });
  return [
    {
      name: '`git clone --sparse` and `sparse-checkout set`, 2,000 of 200,000 files',
      value: formatSamples(start.plain),
    },
    { name: 'A warm launch with `sparse`', value: formatSamples(start.launch) },
    { name: '`git add --all` and `git write-tree` there', value: formatSamples(record.plain) },
    { name: 'The snapshot step, one file changed', value: formatSamples(record.step) },
  ];
}
