import { setTimeout as sleep } from 'node:timers/promises';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import { bootstrap, type BootstrapOptions } from './bootstrap.ts';
import { openConnection, type Connection } from './connection.ts';
import type { ExecutorDriver, ShellOptions } from './drivers/driver.ts';

export type Link = ReturnType<typeof createLink>;

export interface LinkOptions extends ShellOptions, Omit<BootstrapOptions, 'agentctlBundle'> {
  id: string;
  profile: string;
  driver: ExecutorDriver;
  agentctlBundle: () => Promise<BootstrapOptions['agentctlBundle']>;
  /** Keeps the launches of one executor from all dialling at once. */
  limitConcurrency: (dial: () => Promise<Connection>) => Promise<Connection>;
  /** How long a machine that does not answer is tried again. */
  retryForMs: () => number;
}

/** The launch's machine was deleted, and its files with it. */
export class MachineGoneError extends LaunchFailure {}

const DIAL_MS = 60_000;
const LONGEST_PAUSE_MS = 5000;

/** The way to one launch's remote machine. It opens a stream when one is needed, and again after a break. */
export function createLink(options: LinkOptions) {
  const { id, profile, driver } = options;
  const closed = new AbortController();
  let wire: Connection | undefined;
  let dialling: Promise<Connection> | undefined;
  let outage: { since: number; triedAt: number; failure: LaunchFailure } | undefined;

  async function dial(): Promise<Connection> {
    closed.signal.throwIfAborted();
    const [agentctlBundle, shell] = await Promise.all([options.agentctlBundle(), driver.shell(id, options)]);
    const { signal } = closed;
    const hangUp = () => shell.stream.destroy();
    const deadline = setTimeout(hangUp, DIAL_MS);
    const startedAt = Date.now();
    signal.addEventListener('abort', hangUp);
    try {
      signal.throwIfAborted();
      return (wire = openConnection(shell.stream, await bootstrap(shell, { ...options, agentctlBundle })));
    } catch (error) {
      hangUp();
      throw Date.now() - startedAt < DIAL_MS ? error : new Error(`It did not answer within ${DIAL_MS / 1000} s.`);
    } finally {
      clearTimeout(deadline);
      signal.removeEventListener('abort', hangUp);
    }
  }

  async function dialOrRevive(): Promise<Connection> {
    try {
      return await options.limitConcurrency(dial);
    } catch (error) {
      if (!driver.machines || closed.signal.aborted) throw error;
      const { gone, outOfMemoryAt } = await driver.machines.revive(id);
      link.outOfMemoryAt = outOfMemoryAt ?? link.outOfMemoryAt;
      if (gone === undefined) return dial();
      if (driver.machines.isRootMounted) {
        link.recreated = { at: Date.now(), after: gone };
        await driver.machines.provide(id, AbortSignal.timeout(DIAL_MS));
        return dial();
      }
      throw new MachineGoneError(
        'PROCESS_LOST',
        `The launch's machine on ${profile} ${gone}. Any work since its last snapshot is lost.`,
        {
          hint: `\`slipway resume ${id}\` makes it again, from that snapshot.`,
        },
      );
    }
  }

  async function persist(): Promise<Connection> {
    for (let pause = 250; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      const isGivenUp = () => outage !== undefined && Date.now() - outage.since >= options.retryForMs();
      if (outage && isGivenUp() && Date.now() - outage.triedAt < LONGEST_PAUSE_MS) throw outage.failure;
      try {
        const opened = await dialOrRevive();
        outage = undefined;
        return opened;
      } catch (error) {
        closed.signal.throwIfAborted();
        if (error instanceof MachineGoneError) throw error;
        outage = { since: outage?.since ?? Date.now(), triedAt: Date.now(), failure: unreachable(profile, error) };
        if (isGivenUp()) throw outage.failure;
      }
      await sleep(pause, undefined, { signal: closed.signal });
    }
  }

  const link = {
    driver,
    /** How many calls a break has left with an unknown outcome. */
    lostCalls: 0,
    /** When the whole machine was last killed for memory. */
    outOfMemoryAt: 0,
    /** When the machine was last made anew, around the folder that outlived it. */
    recreated: { at: 0, after: '' },
    current: () => (wire?.isOpen() ? wire : undefined),
    open: async () => link.current() ?? (dialling ??= persist().finally(() => (dialling = undefined))),
    close(reason: Error) {
      closed.abort(reason);
      wire?.close();
    },
  };
  return link;
}

function unreachable(profile: string, error: unknown): LaunchFailure {
  const output = messageOf(error);
  return new LaunchFailure('EXECUTOR_LOST', `The executor ${profile} is out of reach: ${mainErrorLine(output)}`, {
    hint: 'Once it is back, the worker stops what still runs there, and keeps the work. `slipway doctor` tries it.',
    output,
  });
}

/** The line of a program's complaint that says the most. */
export function mainErrorLine(output: string): string {
  const lines = output
    .split('\n')
    .filter((line) => line.trim() !== '' && !/--help'|^WARNING|UNKNOWN port|^command terminated with/.test(line));
  return lines.find((line) => /^Host key for .* has changed/.test(line)) ?? lines.at(-1) ?? 'it gave no reason.';
}
