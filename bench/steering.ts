import { writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Client, Connection } from '@temporalio/client';
import { attributesOf } from '../dist/client/search-attribute.js';
import { sampleRemote } from '../test/support/git.ts';
import { until } from '../test/support/wait.ts';
import { PRINT_TIME, type BenchContext } from './context.ts';
import { atMost, formatSamples, median, sampleInterleaved, timed, type Figure } from './measure.ts';

const LAUNCHES = 10_000;
const LABELLED = 20;

/** Measures how soon a message reaches the agent. */
export async function messages({ root, slipway }: BenchContext): Promise<Figure[]> {
  const repo = sampleRemote(join(root, 'messages.git')).path;
  const now = PRINT_TIME.join(' ');
  const script = `[ -z "$SLIPWAY_FEEDBACK" ] || exec ${now}; until [ -e go ]; do sleep 0.01; done; ${now}`;
  async function timeToNextTurn(interrupts: boolean): Promise<number> {
    const launch = await slipway.launch({ repo, keep: 'never', agent: { command: ['sh', '-c', script] } });
    const { workspace = '' } = await launch.status();
    const sentAt = Date.now();
    await launch.send('More', { now: interrupts });
    if (!interrupts) writeFileSync(join(workspace, 'go'), '');
    await launch.result();
    const times = [sentAt, ...(await text(launch.logs())).trim().split('\n').map(Number)];
    return times.at(-1) - times.at(-2);
  }
  const samples = await sampleInterleaved(7, { queued: () => timeToNextTurn(false), now: () => timeToNextTurn(true) });
  return [
    atMost(
      'From the end of a turn until the agent has the waiting message, slowest',
      Math.max(...samples.queued),
      1000,
      'ms',
    ),
    atMost('From `send` with `now` until the agent has the message, slowest', Math.max(...samples.now), 1000, 'ms'),
  ];
}

/**
 * Measures `list` in its worst case: all launches are recent, and the few with the label are the oldest. Only those have
 * run. The others are workflows with a launch's memo and search attribute, which are terminated before their first task.
 */
export async function list({ root, slipway, cli }: BenchContext): Promise<Figure[]> {
  const repo = sampleRemote(join(root, 'list.git')).path;
  for (let count = 0; count < LABELLED; count++)
    await (await slipway.start({ repo, labels: { team: 'web' }, agent: { command: ['true'] } })).result();

  const { port } = JSON.parse(await readFile(join(root, 'home/temporal/server.json'), 'utf8'));
  const client = new Client({ connection: await Connection.connect({ address: `127.0.0.1:${port}` }) });
  const fields = { repo, labels: { team: 'other' } };
  const options = {
    taskQueue: 'slipway',
    args: [],
    startDelay: '1h',
    memo: { slipway: fields },
    typedSearchAttributes: attributesOf({ usesFilterAttribute: true } as never, fields),
  };
  let started = LABELLED;
  const fill = async () => {
    while (started < LAUNCHES)
      await (await client.workflow.start('launch', { ...options, workflowId: `filler-${started++}` })).terminate();
  };
  await Promise.all(Array.from({ length: 10 }, fill));
  await until(async () => (await client.workflow.count('CloseTime IS NOT NULL')).count >= LAUNCHES, 600_000);
  await client.connection.close();

  let found = 0;
  const samples = await sampleInterleaved(5, {
    command: () =>
      timed(
        async () =>
          (found = JSON.parse((await cli('list', '--since', '1h', '--label', 'team=web', '--json')).stdout).length),
      ),
    sdk: () => timed(() => slipway.list({ since: '1h', labels: { team: 'web' } })),
  });
  return [
    { name: 'Launches found', value: String(found), target: String(LABELLED), isMet: found === LABELLED },
    { name: "The SDK's `list`", value: formatSamples(samples.sdk) },
    atMost(`\`slipway list --since 1h --label\` among ${LAUNCHES} launches`, median(samples.command), 2000, 'ms'),
  ];
}
