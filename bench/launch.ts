import { rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { baselinesFor, type Baseline } from './baselines.ts';
import { atMost, inTurns, median, spread, timed, type Figure } from './measure.ts';
import type { Subject } from './repository.ts';
import { CLOCK, type Rig } from './rig.ts';

const WAYS = {
  plain: 'Plain clone, fetch and checkout',
  cold: 'Slipway, first launch',
  action: 'actions/checkout, depth 1',
  shallow: 'git fetch and checkout, depth 1',
  warm: 'Slipway, warm',
  floor: 'The floor',
};

/** The time until an agent's first instruction, against other ways to the same checkout. */
export async function launch(rig: Rig): Promise<Figure[]> {
  const measured = [];
  for (const subject of await rig.subjects()) measured.push(await measure(rig, subject));
  const [small, large] = measured;
  if (!small || !large) return small?.figures ?? [];
  return [
    ...measured.flatMap(({ figures }) => figures),
    atMost('Ten times the repository: time above the floor', large.aboveFloor / small.aboveFloor, 2, '×'),
    atMost("Ten times the repository: the worker's memory", large.memory / small.memory, 2, '×'),
  ];
}

async function measure(rig: Rig, subject: Subject) {
  const { root, cli, untilAgent, workerMemory } = rig;
  const { name, url, path, pr } = subject;
  const request = { repo: url, pr, submodules: false };
  // A worker in service has compiled its code. This one is new, so that its memory is this repository's alone.
  await cli('up', '--restart');
  const whenNew = await workerMemory();
  for (let round = 0; round < 10; round++) await untilAgent(request);

  const folder = join(root, 'checkout');
  const baseline = (way: Baseline) => async () => {
    const ms = await timed(() => way(folder));
    rmSync(folder, { recursive: true });
    return ms;
  };
  const baselines = Object.entries(await baselinesFor(subject, root)).map(([way, get]) => [way, baseline(get)]);
  let count = 0;
  const samples = await inTurns(7, {
    ...(Object.fromEntries(baselines) as Record<'plain' | 'shallow' | 'floor' | 'action', () => Promise<number>>),
    warm: () => untilAgent(request),
    cold() {
      // Under another name, it is a repository that the worker has never seen.
      const rename = (text: string) => text.replace(/\.git$/, `-${count}.git`);
      count++;
      symlinkSync(path, rename(path));
      return untilAgent({ ...request, repo: rename(url) });
    },
  });
  // In turns of their own: a first launch leaves the disk busy, and whichever came next would pay for that.
  const callers = await inTurns(7, {
    sdk: () => untilAgent(request),
    async cli() {
      const start = Date.now();
      const flags = ['--repo', url, '--pr', String(pr), '--no-submodules', '--keep', 'never'];
      return Number((await cli('run', ...flags, '--', ...CLOCK)).stdout) - start;
    },
  });

  const of = (way: keyof typeof samples) => median(samples[way]);
  const ways = Object.entries(WAYS).filter(([way]) => way in samples) as [keyof typeof WAYS, string][];
  const memory = await workerMemory();
  const figures: Figure[] = [
    { name: `${name}:`, value: '' },
    ...ways.map(([way, title]) => ({
      name: `  ${title}`,
      value: spread(samples[way]),
      bar: { group: name, title, ms: of(way), isOurs: title.startsWith('Slipway') },
    })),
    'action' in samples
      ? atMost('  Warm launch ÷ actions/checkout', of('warm') / of('action'), 0.5, '×')
      : atMost('  Warm launch ÷ the floor', of('warm') / of('floor'), 3, '×'),
    atMost('  Warm launch ÷ plain clone', of('warm') / of('plain'), 1, '×'),
    atMost('  First launch ÷ plain clone', of('cold') / of('plain'), 1.25, '×'),
    atMost('  What the command line adds to the SDK', median(callers.cli) - median(callers.sdk), 300, 'ms'),
    atMost("  The worker's memory, when new", whenNew, 250, 'MB'),
    atMost("  The worker's memory afterwards", memory, 250, 'MB'),
  ];
  return { figures, memory, aboveFloor: of('warm') - of('floor') };
}
