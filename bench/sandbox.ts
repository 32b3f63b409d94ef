import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { liveProcesses } from '../system/process-table.ts';
import { sampleRemote } from '../test/support/git.ts';
import type { BenchContext } from './context.ts';
import { atMost, formatSamples, median, memoryOf, sampleInterleaved, type Figure } from './measure.ts';

const IDLE_LAUNCHES = 10;

/** An agent that makes 30 model calls of 100 kB, and prints the median time until the first byte of an answer's body. */
const TIME_FIRST_BYTE = `
const { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: key } = process.env;
const body = JSON.stringify({ model: 'm', stream: true, messages: Array(100).fill({ content: 'x'.repeat(1000) }) });
const call = () => new Promise((resolve) => {
  const start = performance.now();
  const onAnswer = (answer) => answer.once('data', () => {
    const ms = answer.statusCode === 200 ? performance.now() - start : NaN;
    answer.on('end', () => resolve(ms));
  });
  require('http').request(url + '/v1/messages', { method: 'POST', headers: { 'x-api-key': key } }, onAnswer).end(body);
});
(async () => {
  const times = [];
  while (times.length < 30) times.push(await call());
  console.log(times.sort((a, b) => a - b)[15]);
})();`;

/** Measures what the sandbox and its proxy add to a launch on `local`. */
export async function sandbox(context: BenchContext): Promise<Figure[]> {
  const { slipway, repositories, timeToAgent } = context;
  const [repository] = await repositories(1);
  const request = { repo: repository?.url ?? '', pr: repository?.pr, submodules: false };
  const compare = (measure: (executor: string) => Promise<number>) =>
    sampleInterleaved(7, { local: () => measure('local'), sandbox: () => measure('sandbox') });
  for (let round = 0; round < 5; round++) await timeToAgent({ ...request, executor: 'sandbox' });
  const launches = await compare((executor) => timeToAgent({ ...request, executor }));

  const firstBytes = await compare(async (executor) => {
    const env = { SCRIPT: 'node -e "$PROGRAM"', PROGRAM: TIME_FIRST_BYTE };
    const launch = await slipway.start({ ...request, executor, env, agent: { name: 'withKey', prompt: 'Go' } });
    await launch.result();
    return Number(await text(launch.logs()));
  });

  const added = ({ local, sandbox }: typeof launches) => median(sandbox) - median(local);
  return [
    { name: 'A warm launch on `local`', value: formatSamples(launches.local) },
    { name: 'A warm launch in the sandbox', value: formatSamples(launches.sandbox) },
    atMost('Time that the sandbox adds', added(launches), 300, 'ms'),
    { name: "A streamed answer's first byte, direct", value: formatSamples(firstBytes.local) },
    { name: "A streamed answer's first byte, through the proxy", value: formatSamples(firstBytes.sandbox) },
    atMost('Time that the proxy adds', added(firstBytes), 10, 'ms'),
    atMost('Memory of all processes of an idle launch in the sandbox', await idleMemory(context), 50, 'MB'),
  ];
}

async function idleMemory({ root, slipway, workerPid }: BenchContext): Promise<number> {
  const before = new Set(liveProcesses().map(({ pid }) => pid));
  const request = { repo: sampleRemote(join(root, 'idle.git')).path, executor: 'sandbox' };
  const launches = [];
  while (launches.length < IDLE_LAUNCHES)
    launches.push(await slipway.launch({ ...request, agent: { command: ['sleep', '3600'] } }));
  // After an agent starts, the worker prepares its snapshot in the background. Let that finish first.
  await sleep(10_000);
  const family = new Set([workerPid()]);
  const table = liveProcesses();
  for (const member of family) for (const { pid, parent } of table) if (parent === member) family.add(pid);
  const total = [...family].filter((pid) => !before.has(pid)).reduce((sum, pid) => sum + memoryOf(pid), 0);
  await Promise.all(launches.map((launch) => launch.stop()));
  return total / IDLE_LAUNCHES;
}
