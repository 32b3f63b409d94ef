import { atMost, inTurns, median, spread, type Figure } from './measure.ts';
import type { Rig } from './rig.ts';

/** What the managed helper adds to a fetch, and how many tokens many launches at once have minted. */
export async function credentials({ slipway, github }: Rig): Promise<Figure[]> {
  const launch = await slipway.launch({ repo: github.repository().url, agent: { command: ['sleep', '600'] } });
  // Timed inside the launch, ten at a time, so that neither the gateway nor the clock's grain counts.
  const inside = (command: string) => async () => {
    const script = `unset NODE_EXTRA_CA_CERTS; start=$(date +%s%N); for i in 0 1 2 3 4 5 6 7 8 9; do ${command}; done; echo $(($(date +%s%N) - start))`;
    const { stdout, stderr, exitCode } = await launch.exec(['sh', '-ec', script], {
      env: { TOKEN: github.personalToken() },
    });
    if (exitCode !== 0) throw new Error(stderr);
    return Number(stdout) / 1e7;
  };
  const samples = await inTurns(7, {
    managed: inside('git fetch --quiet'),
    plain: inside(
      `git -c credential.helper= -c credential.helper='!echo username=me; echo password=$TOKEN; :' fetch --quiet`,
    ),
    node: inside(`'${process.execPath}' -e 0`),
  });
  await launch.stop();

  const { url, name } = github.repository();
  const one = async () => (await slipway.start({ repo: url, agent: { command: ['git', 'fetch'] } })).result();
  const failed = (await Promise.all(Array.from({ length: 100 }, one))).find(({ failure }) => failure);
  if (failed) throw new Error(JSON.stringify(failed.failure));
  const minted = github.state.minted.filter(({ repositories }) => repositories?.includes(name));

  return [
    { name: '`git fetch` with a token at hand', value: spread(samples.plain) },
    { name: '`git fetch` with the managed helper', value: spread(samples.managed) },
    { name: "Node's start-up", value: spread(samples.node) },
    atMost(
      "What the helper adds ÷ Node's start-up",
      (median(samples.managed) - median(samples.plain)) / median(samples.node),
      2,
      '×',
    ),
    atMost('Tokens minted for 100 launches at once that each fetch', minted.length, 1, ''),
  ];
}
