import { atLeast, sampleInterleaved, median, formatSamples, type Figure } from './measure.ts';
import type { BenchContext } from './context.ts';

/** Measures a launch whose warm script takes 10 s, with a spare workspace and without. */
export async function spare({ slipway, repositories, timeToAgent }: BenchContext): Promise<Figure[]> {
  const [repository] = await repositories(1);
  const request = { repo: repository?.url ?? '', pr: repository?.pr, submodules: false };
  // The key file must be one that the pull request does not change, or the script would run again.
  const warm = { script: 'sleep 10', keyFiles: ['unchanged.lock'] };
  const samples = await sampleInterleaved(3, {
    async with() {
      await slipway.warm({ ...request, warm });
      return timeToAgent({ ...request, warm });
    },
    // A different script each time, so that no spare matches.
    without: () => timeToAgent({ ...request, warm: { script: `sleep 10 # ${crypto.randomUUID()}` } }),
  });
  return [
    { name: 'A 10 s warm script, without a spare', value: formatSamples(samples.without) },
    { name: 'A 10 s warm script, with a spare', value: formatSamples(samples.with) },
    atLeast('Without a spare ÷ with a spare', median(samples.without) / median(samples.with), 10, '×'),
  ];
}
