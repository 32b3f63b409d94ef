import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { checkoutAction, shallowCheckout } from './baselines.ts';
import type { BenchContext } from './context.ts';
import { atMost, formatSamples, median, sampleInterleaved, timed, type Figure } from './measure.ts';
import { addHistory } from './repository.ts';

const HISTORY_MB = 1000;

/** Measures launches with `cache.share` on a repository that is nearly all history. */
export async function history({ root, slipway, repositories, timeToAgent }: BenchContext): Promise<Figure[]> {
  const [repository] = await repositories(1);
  if (!repository) throw new Error('There is no repository.');
  const { url, path, pr } = repository;
  addHistory(path, HISTORY_MB);
  const request = { repo: url, pr };
  // `du` counts a file once, however many hard links it has.
  const megabytesOf = async (folder: string) => (parseInt((await execa`du -sk ${folder}`).stdout) * 1024) / 1e6;
  const growthBy = async (executor: string) => {
    const before = await megabytesOf(join(root, 'home'));
    const launch = await slipway.launch({
      ...request,
      executor,
      keep: 'always',
      agent: { command: ['touch', 'work'] },
    });
    if ((await launch.result()).snapshot?.fileCount !== 1) throw new Error('The launch has no snapshot.');
    return (await megabytesOf(join(root, 'home'))) - before;
  };
  const [first, further, inSandbox] = [await growthBy('local'), await growthBy('local'), await growthBy('sandbox')];

  const folder = join(root, 'checkout');
  const hasAction = Boolean(process.env.BENCH_CHECKOUT_ACTION);
  for (let round = 0; round < 10; round++) await timeToAgent(request);
  const samples = await sampleInterleaved(7, {
    async baseline() {
      rmSync(folder, { recursive: true, force: true });
      return timed(() =>
        hasAction ? checkoutAction(url, `refs/pull/${pr}/head`, folder, root) : shallowCheckout(repository, folder),
      );
    },
    warm: () => timeToAgent(request),
  });
  const baselineName = hasAction ? 'actions/checkout' : 'git fetch and checkout';
  return [
    { name: `${repository.name}, and ${HISTORY_MB} MB more history, with cache.share:`, value: '' },
    { name: `  ${baselineName}, depth 1`, value: formatSamples(samples.baseline) },
    { name: '  Slipway, warm', value: formatSamples(samples.warm) },
    atMost(
      `  Warm launch ÷ ${baselineName}`,
      median(samples.warm) / median(samples.baseline),
      hasAction ? 0.5 : 2,
      '×',
    ),
    atMost('  Disk for the first launch ÷ the repository', first / (await megabytesOf(path)), 1.2, '×'),
    atMost('  Disk for a further launch', further, 50, 'MB'),
    atMost('  Disk for a further launch in the sandbox', inSandbox, 50, 'MB'),
  ];
}
