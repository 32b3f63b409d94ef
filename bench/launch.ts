import { rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { baselinesFor, type Baseline } from './baselines.ts';
import { atMost, machineCpuMs, sampleInterleaved, median, formatSamples, timed, type Figure } from './measure.ts';
import type { BenchRepository } from './repository.ts';
import { PRINT_TIME, type BenchContext } from './context.ts';

const TITLES = {
  plain: 'Plain clone, fetch and checkout',
  cold: 'Slipway, first launch',
  action: 'actions/checkout, depth 1',
  shallow: 'git fetch and checkout, depth 1',
  warm: 'Slipway, warm',
  floor: 'The floor (minimum git work)',
};

/** Measures the time until an agent starts, and compares it with other methods of checking out the same commit. */
export async function launch(context: BenchContext): Promise<Figure[]> {
  const measured = [];
  for (const repository of await context.repositories()) measured.push(await measure(context, repository));
  const [small, large] = measured;
  if (!small || !large) return small?.figures ?? [];
  return [
    ...measured.flatMap(({ figures }) => figures),
    atMost('Large ÷ small repository: warm launch minus the floor', large.aboveFloor / small.aboveFloor, 2, '×'),
    atMost("Large ÷ small repository: the worker's memory", large.memory / small.memory, 2, '×'),
  ];
}

async function measure(context: BenchContext, repository: BenchRepository) {
  const { root, cli, timeToAgent, workerMemory } = context;
  const { name, url, path, pr } = repository;
  const request = { repo: url, pr, submodules: false };
  // Restart the worker, so that its memory reflects only this repository. Then run ten launches, so that V8 has
  // compiled the worker's code, as it has in a long-running worker.
  await cli('up', '--restart');
  const memoryAtStart = await workerMemory();
  for (let round = 0; round < 10; round++) await timeToAgent(request);

  const folder = join(root, 'checkout');
  const baseline = (variant: Baseline) => async () => {
    const ms = await timed(() => variant(folder));
    rmSync(folder, { recursive: true });
    return ms;
  };
  const baselines = Object.entries(await baselinesFor(repository, root)).map(([variant, checkOut]) => [
    variant,
    baseline(checkOut),
  ]);
  let count = 0;
  const samples = await sampleInterleaved(7, {
    ...(Object.fromEntries(baselines) as Record<'plain' | 'shallow' | 'floor' | 'action', () => Promise<number>>),
    warm: () => timeToAgent(request),
    cold() {
      // The worker has no cache for the repository under a new name.
      const rename = (text: string) => text.replace(/\.git$/, `-${count}.git`);
      count++;
      symlinkSync(path, rename(path));
      return timeToAgent({ ...request, repo: rename(url) });
    },
  });
  // Sampled separately from the above: a first launch leaves the disk busy, which would slow whichever sample came
  // next.
  const callers = await sampleInterleaved(7, {
    sdk: () => timeToAgent(request),
    async cli() {
      const start = Date.now();
      const flags = ['--repo', url, '--pr', String(pr), '--no-submodules', '--keep', 'never'];
      return Number((await cli('run', ...flags, '--', ...PRINT_TIME)).stdout) - start;
    },
  });

  const cpuBefore = machineCpuMs();
  for (let round = 0; round < 10; round++) await timeToAgent(request);
  const cpuPerLaunch = (machineCpuMs() - cpuBefore) / 10;

  const medianOf = (variant: keyof typeof samples) => median(samples[variant]);
  const variants = Object.entries(TITLES).filter(([variant]) => variant in samples) as [keyof typeof TITLES, string][];
  const memory = await workerMemory();
  const figures: Figure[] = [
    { name: `${name}:`, value: '' },
    ...variants.map(([variant, title]) => ({
      name: `  ${title}`,
      value: formatSamples(samples[variant]),
      bar: { group: name, title, ms: medianOf(variant), isSlipway: title.startsWith('Slipway') },
    })),
    'action' in samples
      ? atMost('  Warm launch ÷ actions/checkout', medianOf('warm') / medianOf('action'), 0.4, '×')
      : atMost('  Warm launch ÷ the floor', medianOf('warm') / medianOf('floor'), 3, '×'),
    atMost('  Warm launch ÷ plain clone', medianOf('warm') / medianOf('plain'), 1, '×'),
    atMost('  First launch ÷ plain clone', medianOf('cold') / medianOf('plain'), 1.25, '×'),
    atMost('  CPU time of all processes, from a launch until its workspace is removed', cpuPerLaunch, 500, 'ms'),
    atMost('  Time that the command line adds to the SDK', median(callers.cli) - median(callers.sdk), 500, 'ms'),
    atMost("  The worker's memory at start", memoryAtStart, 250, 'MB'),
    atMost("  The worker's memory afterwards", memory, 250, 'MB'),
  ];
  return { figures, memory, aboveFloor: medianOf('warm') - medianOf('floor') };
}
