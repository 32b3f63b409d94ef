import { atMost, sampleInterleaved, median, formatSamples, type Figure } from './measure.ts';
import type { BenchContext } from './context.ts';

/**
 * Measures the time that the managed credential helper adds to a fetch, and how many tokens concurrent launches create.
 */
export async function credentials({ slipway, github }: BenchContext): Promise<Figure[]> {
  const launch = await slipway.launch({ repo: github.repository().url, agent: { command: ['sleep', '600'] } });
  // Times ten runs inside the launch, so that neither the gateway's latency nor the clock's resolution affects the
  // result.
  const timeInLaunch = (command: string) => async () => {
    const script = `unset NODE_EXTRA_CA_CERTS; start=$(date +%s%N); for i in 0 1 2 3 4 5 6 7 8 9; do ${command}; done; echo $(($(date +%s%N) - start))`;
    const { stdout, stderr, exitCode } = await launch.exec(['sh', '-ec', script], {
      env: { TOKEN: github.personalToken() },
    });
    if (exitCode !== 0) throw new Error(stderr);
    return Number(stdout) / 1e7;
  };
  const samples = await sampleInterleaved(7, {
    managed: timeInLaunch('git fetch --quiet'),
    plain: timeInLaunch(
      `git -c credential.helper= -c credential.helper='!echo username=me; echo password=$TOKEN; :' fetch --quiet`,
    ),
    node: timeInLaunch(`'${process.execPath}' -e 0`),
  });
  await launch.stop();

  const { url, name } = github.repository();
  const runLaunch = async () => (await slipway.start({ repo: url, agent: { command: ['git', 'fetch'] } })).result();
  const failed = (await Promise.all(Array.from({ length: 100 }, runLaunch))).find(({ failure }) => failure);
  if (failed) throw new Error(JSON.stringify(failed.failure));
  const minted = github.state.minted.filter(({ repositories }) => repositories?.includes(name));

  return [
    { name: '`git fetch` with a fixed token', value: formatSamples(samples.plain) },
    { name: '`git fetch` with the managed helper', value: formatSamples(samples.managed) },
    { name: "Node's start-up", value: formatSamples(samples.node) },
    atMost(
      "Time that the helper adds ÷ Node's start-up",
      (median(samples.managed) - median(samples.plain)) / median(samples.node),
      2,
      '×',
    ),
    atMost('Tokens created for 100 concurrent launches that each fetch', minted.length, 1, ''),
  ];
}
