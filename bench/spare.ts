import { atLeast, inTurns, median, spread, type Figure } from './measure.ts';
import type { Rig } from './rig.ts';

/** A launch whose warm script takes 10 s, with a spare workspace and without. */
export async function spare({ slipway, subjects, untilAgent }: Rig): Promise<Figure[]> {
  const [subject] = await subjects(1);
  const request = { repo: subject?.url ?? '', pr: subject?.pr, submodules: false };
  // A key file that the pull request changes would have the script run again.
  const warm = { script: 'sleep 10', keyFiles: ['unchanged.lock'] };
  const samples = await inTurns(3, {
    async with() {
      await slipway.warm({ ...request, warm });
      return untilAgent({ ...request, warm });
    },
    // Another script each time, for which there is no spare.
    without: () => untilAgent({ ...request, warm: { script: `sleep 10 # ${crypto.randomUUID()}` } }),
  });
  return [
    { name: 'A 10 s warm script, without a spare', value: spread(samples.without) },
    { name: 'The same, from a spare', value: spread(samples.with) },
    atLeast('Without ÷ with', median(samples.without) / median(samples.with), 10, '×'),
  ];
}
