import { setTimeout as sleep } from 'node:timers/promises';
import { commandLine } from '../../contract/command-line.ts';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import { settleAll } from '../../system/promises.ts';
import { bootstrap, type BootstrapOptions } from './bootstrap.ts';
import { openConnection, type Connection } from './connection.ts';
import type { ExecutorDriver, ShellOptions } from './drivers/driver.ts';

export type Link = ReturnType<typeof createLink>;

export interface LinkOptions extends ShellOptions, Omit<BootstrapOptions, 'agentctl'> {
  id: string;
  launchId: string;
  profile: string;
  driver: ExecutorDriver;
  agentctl: () => Promise<BootstrapOptions['agentctl']>;
  /** Called when the connection has closed because nothing uses it. */
  onIdle: () => void;
  /** Limits how many launches connect to one executor at the same time. */
  limitConcurrency: (connect: () => Promise<Connection>, signal: AbortSignal) => Promise<Connection>;
  /** How long to keep retrying an unreachable machine. */
  retryForMs: () => number;
}

/** The launch's machine was deleted, and its files with it. */
export class MachineGoneError extends LaunchFailure {}

const CONNECT_TIMEOUT_MS = 60_000;
const MAX_BACKOFF_MS = 5000;

/** Manages the connection to one launch's remote machine. It connects on demand, and again if the connection drops. */
export function createLink(options: LinkOptions) {
  const { id, launchId, profile, driver } = options;
  const closed = new AbortController();
  let connection: Connection | undefined;
  let connecting: Promise<Connection> | undefined;
  let outage: { since: number; triedAt: number; failure: LaunchFailure } | undefined;

  async function connect(): Promise<Connection> {
    closed.signal.throwIfAborted();
    const [agentctl, shell] = await Promise.all([options.agentctl(), driver.shell(id, options)]);
    const { signal } = closed;
    const disconnect = () => shell.stream.destroy();
    const deadline = setTimeout(disconnect, CONNECT_TIMEOUT_MS);
    const startedAt = Date.now();
    signal.addEventListener('abort', disconnect);
    try {
      signal.throwIfAborted();
      const [, hello] = await settleAll([shell.ready, bootstrap(shell, { ...options, agentctl })]);
      return (connection = openConnection(shell.stream, hello, options.onIdle));
    } catch (error) {
      disconnect();
      throw Date.now() - startedAt < CONNECT_TIMEOUT_MS
        ? error
        : new Error(`It did not answer within ${CONNECT_TIMEOUT_MS / 1000} s.`);
    } finally {
      clearTimeout(deadline);
      signal.removeEventListener('abort', disconnect);
    }
  }

  async function connectOrRestart(): Promise<Connection> {
    try {
      return await options.limitConcurrency(connect, closed.signal);
    } catch (error) {
      if (!driver.machines || closed.signal.aborted) throw error;
      const { gone, outOfMemoryAt } = await driver.machines.ensureRunning(id);
      link.outOfMemoryAt = outOfMemoryAt ?? link.outOfMemoryAt;
      if (gone === undefined) return connect();
      if (driver.machines.isRootMounted) {
        link.recreated = { at: Date.now(), after: gone };
        await driver.machines.provide(id, AbortSignal.timeout(CONNECT_TIMEOUT_MS));
        return connect();
      }
      throw new MachineGoneError(
        'PROCESS_LOST',
        `The launch's machine on ${profile} ${gone}. Any work since its last checkpoint is lost.`,
        {
          hint: `\`${commandLine('resume', launchId)}\` recreates the machine from the saved work.`,
        },
      );
    }
  }

  async function connectWithRetry(): Promise<Connection> {
    for (let backoffMs = 250; ; backoffMs = Math.min(2 * backoffMs, MAX_BACKOFF_MS)) {
      const hasTimedOut = () => outage !== undefined && Date.now() - outage.since >= options.retryForMs();
      if (outage && hasTimedOut() && Date.now() - outage.triedAt < MAX_BACKOFF_MS) throw outage.failure;
      try {
        const opened = await connectOrRestart();
        outage = undefined;
        return opened;
      } catch (error) {
        closed.signal.throwIfAborted();
        // A failure with a code of its own, such as a deleted machine, is no outage.
        if (error instanceof LaunchFailure) throw error;
        outage = { since: outage?.since ?? Date.now(), triedAt: Date.now(), failure: unreachable(profile, error) };
        if (hasTimedOut()) throw outage.failure;
      }
      await sleep(backoffMs, undefined, { signal: closed.signal });
    }
  }

  const link = {
    /** Names the machine, for its driver. It is the launch's name, except for a temporary machine. */
    id,
    launchId,
    driver,
    /** The profile's name. */
    profile,
    /** How many calls have an unknown outcome because the connection dropped. */
    lostCalls: 0,
    /** When the whole machine was last OOM-killed. */
    outOfMemoryAt: 0,
    /** When the machine was last recreated with its mounted folder intact, and what had happened to the old machine. */
    recreated: { at: 0, after: '' },
    current: () => (connection?.isOpen() ? connection : undefined),
    open: async () => link.current() ?? (connecting ??= connectWithRetry().finally(() => (connecting = undefined))),
    close(reason: Error) {
      closed.abort(reason);
      connection?.close();
    },
  };
  return link;
}

function unreachable(profile: string, error: unknown): LaunchFailure {
  const output = messageOf(error);
  return new LaunchFailure('EXECUTOR_LOST', `The executor ${profile} is unreachable: ${mainErrorLine(output)}`, {
    hint: 'Once the executor is back, the worker stops the processes that remain there, and keeps the work. `slipway doctor` tests the executor.',
    output,
  });
}

/** Picks the most informative line of a program's stderr. */
export function mainErrorLine(output: string): string {
  const lines = output
    .split('\n')
    .filter((line) => line.trim() !== '' && !/--help'|^WARNING|UNKNOWN port|^command terminated with/.test(line));
  return lines.find((line) => /^Host key for .* has changed/.test(line)) ?? lines.at(-1) ?? 'it gave no reason.';
}
