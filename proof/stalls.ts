import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Figure } from '../bench/measure.ts';
import type { Launch } from '../dist/client/index.js';
import { git, sampleRemote, writeFiles } from '../test/support/git.ts';
import { sh } from '../test/support/programs.ts';
import { pidIn, until } from '../test/support/wait.ts';
import type { Testbed } from './testbed.ts';

const GRACE_S = 1;
/** What docs/durability.md promises for `stop`. Every other command here must be as quick. */
const BOUND_S = GRACE_S + 10;

/** Stalls launches in each phase, all at once, and checks that every command on them still answers within its bound. */
export async function stalls({ root, forge, slipway, addHost }: Testbed): Promise<Figure[]> {
  await addHost('host', { snapshots: { maxSize: '1TB' }, timing: { stopGrace: `${GRACE_S}s` } });
  writeFiles(root, { '.gitconfig': '[user]\nname = Test\nemail = test@example.com\n' });
  const repo = sampleRemote(join(root, 'origin.git')).path;
  const silentUrl = `${forge.url}/origin.git`;
  forge.isHanging = true;
  const checkout = join(root, 'checkout');
  git('/', 'clone', '--quiet', repo, checkout);
  git(checkout, 'remote', 'set-url', 'origin', silentUrl);

  /** Resolves once `status` names what the launch is waiting for. */
  const waiting = async (starting: Promise<Launch>) => {
    const launch = await starting;
    await until(async () => (await launch.status()).waitingFor);
    return launch;
  };
  const stuckDelivery = async (verb: 'apply' | 'push') => {
    const [launch, pid] = [await slipway.start({ repo, agent: sh('echo work >work') }), join(root, randomUUID())];
    await launch.result();
    const verify = `trap '' TERM; echo $$ >'${pid}'; sleep 999`;
    const delivery = verb === 'apply' ? launch.apply({ into: checkout, verify }) : launch.push({ verify });
    await Promise.race([pidIn(pid), delivery]);
    return launch;
  };
  const agent = sh(':');
  const all: Record<string, () => Promise<Launch>> = {
    'A clone from a silent origin': () => waiting(slipway.start({ repo: silentUrl, agent })),
    "A worktree's fetch from a silent origin": () =>
      waiting(slipway.start({ repo: checkout, executor: 'worktree', pr: 7, agent })),
    'A ref that never appears': () => waiting(slipway.start({ repo, pr: 99, timeouts: { ref: '1h' }, agent })),
    'An agent that ignores SIGTERM': () => slipway.launch({ repo, agent: sh("trap '' TERM; sleep 999") }),
    'A snapshot of 100 GB': () => waiting(slipway.start({ repo, agent: sh('truncate -s 100G disk.img') })),
    'A cleanup script that never ends': () =>
      waiting(slipway.start({ repo, agent, keep: 'never', cleanup: 'test -e again || { touch again; sleep 999; }' })),
    'An apply whose verify never ends': () => stuckDelivery('apply'),
    'A resume behind a push whose verify never ends': async () => waiting((await stuckDelivery('push')).startResume()),
  };
  return Promise.all(Object.entries(all).map(async ([name, stall]) => measure(name, await stall())));

  async function measure(name: string, launch: Launch): Promise<Figure> {
    const commands = {
      status: () => launch.status(),
      list: () => slipway.list(),
      stop: () => launch.stop(),
      'stop --force': () => launch.stop({ force: true }),
      wait: () => launch.result(),
      'rm --force': () => launch.rm({ force: true }),
    };
    let slowest = { command: '', seconds: 0 };
    for (const [command, run] of Object.entries(commands)) {
      const began = performance.now();
      await Promise.race([run(), sleep(3000 * BOUND_S, undefined, { ref: false })]);
      const seconds = (performance.now() - began) / 1000;
      if (seconds > slowest.seconds) slowest = { command, seconds };
      if (seconds > BOUND_S) break;
    }
    const value = `${slowest.command} is the slowest, at ${slowest.seconds.toFixed(1)} s`;
    return { name, value, target: `each command within ${BOUND_S} s`, isMet: slowest.seconds <= BOUND_S };
  }
}
