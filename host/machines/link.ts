import { setTimeout as sleep } from 'node:timers/promises';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import type { Carrier, ShellOptions } from './driver.ts';
import { bootstrap, type Boot } from './bootstrap.ts';
import { openWire, type Wire } from './connection.ts';

export type Link = ReturnType<typeof createLink>;

export interface LinkOptions extends ShellOptions, Omit<Boot, 'parcel'> {
  id: string;
  profile: string;
  carrier: Carrier;
  parcel: () => Promise<Boot['parcel']>;
  /** Keeps the launches of one executor from all dialling at once. */
  inLane: (dial: () => Promise<Wire>) => Promise<Wire>;
  /** How long a machine that does not answer is tried again. */
  patienceMs: () => number;
}

/** The launch's machine was deleted, and its files with it. */
export class Gone extends LaunchFailure {}

const DIAL_MS = 60_000;
const LONGEST_PAUSE_MS = 5000;

/** The way to one launch's remote machine. It opens a stream when one is needed, and again after a break. */
export function createLink(options: LinkOptions) {
  const { id, profile, carrier } = options;
  const closed = new AbortController();
  let wire: Wire | undefined;
  let dialling: Promise<Wire> | undefined;
  let outage: { since: number; triedAt: number; failure: LaunchFailure } | undefined;

  async function dial(): Promise<Wire> {
    closed.signal.throwIfAborted();
    const [parcel, shell] = await Promise.all([options.parcel(), carrier.shell(id, options)]);
    const { signal } = closed;
    const hangUp = () => shell.stream.destroy();
    const deadline = setTimeout(hangUp, DIAL_MS);
    const startedAt = Date.now();
    signal.addEventListener('abort', hangUp);
    try {
      signal.throwIfAborted();
      return (wire = openWire(shell.stream, await bootstrap(shell, { ...options, parcel })));
    } catch (error) {
      hangUp();
      throw Date.now() - startedAt < DIAL_MS ? error : new Error(`It did not answer within ${DIAL_MS / 1000} s.`);
    } finally {
      clearTimeout(deadline);
      signal.removeEventListener('abort', hangUp);
    }
  }

  async function dialOrRevive(): Promise<Wire> {
    try {
      return await options.inLane(dial);
    } catch (error) {
      if (!carrier.machines || closed.signal.aborted) throw error;
      const { gone, outOfMemoryAt } = await carrier.machines.revive(id);
      link.outOfMemoryAt = outOfMemoryAt ?? link.outOfMemoryAt;
      if (gone === undefined) return dial();
      if (carrier.machines.isRootMounted) {
        link.remade = { at: Date.now(), after: gone };
        await carrier.machines.provide(id, AbortSignal.timeout(DIAL_MS));
        return dial();
      }
      throw new Gone(
        'PROCESS_LOST',
        `The launch's machine on ${profile} ${gone}. Any work since its last snapshot is lost.`,
        {
          hint: `\`slipway resume ${id}\` makes it again, from that snapshot.`,
        },
      );
    }
  }

  async function persist(): Promise<Wire> {
    for (let pause = 250; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      const isGivenUp = () => outage !== undefined && Date.now() - outage.since >= options.patienceMs();
      if (outage && isGivenUp() && Date.now() - outage.triedAt < LONGEST_PAUSE_MS) throw outage.failure;
      try {
        const opened = await dialOrRevive();
        outage = undefined;
        return opened;
      } catch (error) {
        closed.signal.throwIfAborted();
        if (error instanceof Gone) throw error;
        outage = { since: outage?.since ?? Date.now(), triedAt: Date.now(), failure: unreachable(profile, error) };
        if (isGivenUp()) throw outage.failure;
      }
      await sleep(pause, undefined, { signal: closed.signal });
    }
  }

  const link = {
    carrier,
    /** How many calls a break has left with an unknown outcome. */
    lostCalls: 0,
    /** When the whole machine was last killed for memory. */
    outOfMemoryAt: 0,
    /** When the machine was last made anew, around the folder that outlived it. */
    remade: { at: 0, after: '' },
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
  return new LaunchFailure('EXECUTOR_LOST', `The executor ${profile} is out of reach: ${causeIn(output)}`, {
    hint: 'Once it is back, the worker stops what still runs there, and keeps the work. `slipway doctor` tries it.',
    output,
  });
}

/** The line of a program's complaint that says the most. */
export function causeIn(output: string): string {
  const lines = output
    .split('\n')
    .filter((line) => line.trim() !== '' && !/--help'|^WARNING|UNKNOWN port|^command terminated with/.test(line));
  return lines.find((line) => /^Host key for .* has changed/.test(line)) ?? lines.at(-1) ?? 'it gave no reason.';
}
