import { join } from 'node:path';
import { plainClone } from './baselines.ts';
import { atLeast, atMost, timed, type Figure } from './measure.ts';
import type { Rig } from './rig.ts';

const COUNT = 50;

/** Many launches at once on a repository that the worker has never seen, against as many plain clones. */
export async function burst({ root, forge, slipway, subjects }: Rig): Promise<Figure[]> {
  const [subject] = await subjects(1);
  if (!subject) throw new Error('There is no repository.');
  const atOnce = <T>(work: (index: number) => Promise<T>) =>
    Promise.all(Array.from({ length: COUNT }, (_, index) => work(index)));

  const plain = await timed(() => atOnce((index) => plainClone(subject, join(root, `plain-${index}`))));
  const sentForOne = forge.sent / COUNT;
  forge.sent = 0;
  const request = { repo: subject.url, pr: subject.pr, submodules: false, agent: { command: ['sleep', '3600'] } };
  const start = performance.now();
  const launches = await atOnce(() => slipway.launch(request));
  const ms = performance.now() - start;
  for (const launch of launches) await launch.stop();

  return [
    { name: `${COUNT} plain clones at once of ${subject.name}`, value: `${(plain / 1000).toFixed(1)} s` },
    { name: `${COUNT} launches at once`, value: `${(ms / 1000).toFixed(1)} s` },
    atLeast('Their throughput ÷ that of the clones', plain / ms, 4, '×'),
    atMost('What the remote sent for all ÷ for one plain clone', forge.sent / sentForOne, 1.05, '×'),
  ];
}
