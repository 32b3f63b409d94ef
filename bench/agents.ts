import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { sampleRemote } from '../test/support/git.ts';
import { atMost, type Figure } from './measure.ts';
import type { BenchContext } from './context.ts';

const event = (text: string) => `{"type":"assistant","message":{"content":[{"type":"text","text":"${text}"}]}}`;
const update = `{"jsonrpc":"2.0","method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"word "}}}}`;

/** Agent scripts that print endlessly, one for each kind of output. */
const FLOODS = {
  'short lines': { script: 'yes' },
  'one endless line': { script: 'tr "\\0" x </dev/zero' },
  'random bytes': { script: 'cat /dev/urandom' },
  'small events': { script: `yes '${event('word')}'` },
  'events of 1 MB': {
    script: `big=$(head -c 1000000 /dev/zero | tr '\\0' x); while :; do echo '${event(`'"$big"'`)}'; done`,
  },
  'ACP updates': { script: `yes '${update}'`, acp: true },
  'a terminal': { script: 'yes "a line of text on a terminal"', interactive: true },
};

/**
 * Measures how soon a named agent's output reaches `logs -f`, and agentctl's peak memory under each kind of heavy
 * output.
 */
export async function agents({ root, slipway, cli }: BenchContext): Promise<Figure[]> {
  const repo = sampleRemote(join(root, 'agents.git')).path;
  const start = (script: string, agentOptions = {}) =>
    slipway.launch({ repo, env: { SCRIPT: script }, agent: { name: 'scripted', prompt: 'Go', ...agentOptions } });

  const ticking = await start(`sleep 3; for i in $(seq 50); do echo '${event(`'$(date +%s%3N)'`)}'; sleep 0.1; done`);
  const delays = [];
  for await (const line of createInterface(cli('logs', '-f', ticking.id).stdout))
    delays.push(Date.now() - Number(line));
  if (delays.length !== 50) throw new Error(`Expected 50 lines in the log, but found ${delays.length}.`);

  const figures = [
    atMost("Delay until `logs -f` prints an agent's line, slowest of 50", Math.max(...delays), 100, 'ms'),
  ];
  for (const [name, { script, ...agentOptions }] of Object.entries(FLOODS)) {
    const status = join(root, name);
    const bytes = name === 'short lines' || name === 'a terminal' ? '30M' : '200M';
    const launch = await start(`{ ${script}; } | head -c ${bytes}; cat /proc/$PPID/status >'${status}'`, agentOptions);
    await launch.result();
    const peak = /^VmHWM:\s+(\d+)/m.exec(readFileSync(status, 'utf8'))?.[1];
    figures.push(atMost(`agentctl's peak memory: ${name}, ${bytes}B`, (Number(peak) * 1024) / 1e6, 80, 'MB'));
    await launch.rm({ force: true });
  }
  return figures;
}
