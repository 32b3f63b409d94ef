import { join } from 'node:path';
import { plainClone } from './baselines.ts';
import { atLeast, atMost, timed, type Figure } from './measure.ts';
import type { BenchContext } from './context.ts';

const COUNT = 50;

/** Compares many concurrent launches, on a repository that the worker has not cached, with as many plain clones. */
export async function burst({ root, forge, slipway, repositories }: BenchContext): Promise<Figure[]> {
  const [repository] = await repositories(1);
  if (!repository) throw new Error('There is no repository.');
  const atOnce = <T>(work: (index: number) => Promise<T>) =>
    Promise.all(Array.from({ length: COUNT }, (_, index) => work(index)));

  const plain = await timed(() => atOnce((index) => plainClone(repository, join(root, `plain-${index}`))));
  const sentForOne = forge.sent / COUNT;
  forge.sent = 0;
  const request = { repo: repository.url, pr: repository.pr, submodules: false, agent: { command: ['sleep', '3600'] } };
  const start = performance.now();
  const launches = await atOnce(() => slipway.launch(request));
  const ms = performance.now() - start;
  for (const launch of launches) await launch.stop();

  return [
    { name: `${COUNT} plain clones at once of ${repository.name}`, value: `${(plain / 1000).toFixed(1)} s` },
    { name: `${COUNT} launches at once`, value: `${(ms / 1000).toFixed(1)} s` },
    atLeast('Throughput of the launches ÷ throughput of the clones', plain / ms, 3, '×'),
    atMost('Bytes that the remote sent for all launches ÷ for one plain clone', forge.sent / sentForOne, 1.05, '×'),
  ];
}
