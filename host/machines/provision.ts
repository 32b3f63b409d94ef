import { setTimeout as sleep } from 'node:timers/promises';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import { isGitTooOld } from '../../contract/git-version.ts';
import { unlessAborted } from '../../system/promises.ts';
import type { Connection } from './connection.ts';
import { mainErrorLine, type Link } from './link.ts';
import { remoteMachine } from './remote-machine.ts';

/** Kubernetes gives the first three errors for a node that has just joined, and Sprites the last for too many calls. */
const NOT_READY = /error dialing backend|No agent available|tls: internal error|answered 429/;
/** A step that is continued after its deadline still gets this long to adopt a machine that is ready. */
const MIN_PROVISION_MS = 10_000;

interface Provisioning {
  id: string;
  /** The profile's name. */
  name: string;
  /** How long it may take, counted from `startedAt`. */
  timeout: string;
  startedAt: number;
  signal?: AbortSignal;
  /** The spare whose machine to take over. */
  spareId?: string;
}

/** Creates or adopts a link's machine, and checks that it has what a launch needs. Returns Slipway's folder there. */
export async function provisionMachine(link: Link, provisioning: Provisioning): Promise<string> {
  const { id, name, timeout, startedAt, spareId, signal: stop } = provisioning;
  const deadline = AbortSignal.timeout(Math.max(milliseconds(timeout) - (Date.now() - startedAt), MIN_PROVISION_MS));
  const signal = AbortSignal.any([deadline, ...(stop ? [stop] : [])]);
  try {
    await link.driver.machines?.provide(id, signal, spareId);
    const { root, env } = await connectWhenReady(link, signal);
    const { stdout } = await remoteMachine(link, { signal }).run({ argv: ['git', 'version'], env, signal });
    if (isGitTooOld(stdout)) throw new Error(`It has ${stdout.trim()}, and 2.39 or later is needed.`);
    return root;
  } catch (error) {
    stop?.throwIfAborted();
    if (error instanceof LaunchFailure && error.code === 'SANDBOX_UNAVAILABLE') throw error;
    const output = error instanceof LaunchFailure ? (error.output ?? error.message) : messageOf(error);
    const isAbort = error === deadline.reason || (error as Error).name === 'AbortError';
    const cause = [deadline.aborted && `It was not ready within ${timeout}.`, !isAbort && mainErrorLine(output)]
      .filter(Boolean)
      .join(' ');
    throw new LaunchFailure('PROVISION_FAILED', `The executor ${name} cannot be used: ${cause}`, {
      hint: `Check executors.${name} in the worker's configuration. It needs git 2.39, Node 20 and /bin/sh. \`slipway doctor\` tries it.`,
      output: output.includes('\n') ? output : undefined,
    });
  }
}

async function connectWhenReady(link: Link, signal: AbortSignal): Promise<Connection> {
  for (;;) {
    try {
      return await unlessAborted(link.open(), signal);
    } catch (error) {
      if (!NOT_READY.test(messageOf(error))) throw error;
      await sleep(1000, undefined, { signal }).catch(() => Promise.reject(error as Error));
    }
  }
}
