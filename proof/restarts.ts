import { text } from 'node:stream/consumers';
import { join } from 'node:path';
import { atMost, timed, type Figure } from '../bench/measure.ts';
import { sampleRemote } from '../test/support/git.ts';
import { sh } from '../test/support/programs.ts';
import type { Testbed, ExperimentOptions } from './testbed.ts';

/** An agent that prints a counter and the time, twenty times a second. */
const TICKER = sh('i=0; while :; do i=$((i + 1)); echo $i $(date +%s%3N); sleep 0.05; done');

/**
 * Restarts a worker repeatedly while two agents run. One agent runs until its timeout, and the other until it is
 * stopped.
 */
export async function restarts({ root, slipway, addHost }: Testbed, { isShort }: ExperimentOptions): Promise<Figure[]> {
  const count = isShort ? 3 : 50;
  const host = await addHost('host');
  const repo = sampleRemote(join(root, 'origin.git')).path;
  const deadlineMs = count * 4000;
  const [timedOut, stopped] = await Promise.all([
    slipway.launch({ repo, agent: TICKER, timeouts: { agent: `${deadlineMs}ms` } }),
    slipway.launch({ repo, agent: TICKER }),
  ]);

  for (let restart = count; restart > 0; restart--) {
    await host.kill(restart % 2 === 1 ? 'SIGKILL' : 'SIGTERM');
    await host.start();
  }
  const stopMs = await timed(() => stopped.stop());
  const outcomes = [(await timedOut.result()).failure?.code, (await stopped.result()).state].join(', ');
  const [first = [], second = []] = await Promise.all(
    [timedOut, stopped].map(async (launch) =>
      (await text(launch.logs())).match(/^\d+ \d{13}$/gm)?.map((line) => line.split(' ').map(Number)),
    ),
  );
  const livedMs = (first.at(-1)?.[1] ?? NaN) - (first[0]?.[1] ?? NaN);
  const gaps = [first, second].flatMap((ticks) => ticks.filter(([tick], index) => tick !== index + 1));
  const expected = 'AGENT_TIMEOUT, stopped';
  return [
    { name: `Two agents across ${count} restarts`, value: outcomes, target: expected, isMet: outcomes === expected },
    atMost(`  From the deadline of ${deadlineMs / 1000} s to the last line`, Math.abs(livedMs - deadlineMs), 500, 'ms'),
    atMost(
      `  Log lines out of sequence, of ${first.length + second.length}`,
      second.length > 0 ? gaps.length : NaN,
      0,
      '',
    ),
    atMost('  `stop`, right after the last kill and start', stopMs / 1000, 5, 's'),
  ];
}
