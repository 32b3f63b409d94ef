import { setTimeout as sleep } from 'node:timers/promises';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import { isTooOld } from '../../contract/git-version.ts';
import { unlessAborted } from '../../system/promises.ts';
import { currentProfile, linkOf } from '../machines/location.ts';
import type { Run } from '../context/run-context.ts';
import { countMemoryKills } from '../lifecycle/machine-failure.ts';
import { causeIn, type Link } from '../machines/link.ts';
import { remoteMachine } from '../machines/remote-machine.ts';
import type { Wire } from '../machines/connection.ts';

/** A cluster says this of a node that has only just joined it, and Sprites of too many calls. */
const NOT_READY = /error dialing backend|No agent available|tls: internal error|answered 429/;

/** Gives a launch on a remote executor its machine, or finds the one that it has. */
export async function provideMachine(run: Run, startedAt: number): Promise<void> {
  const { host, id, request, record } = run;
  const name = request.executor;
  const known = record.remote?.profile ?? host.config.executors[name];
  if (name === 'local' || name === 'worktree') return;
  if (!known) throw new Error(`This worker has no executor ${name}.`);
  const remote = { ...record.remote, name, profile: currentProfile(host, name, known) };
  await run.update((latest) => (latest.remote = remote));

  // A new link has the profile as it is now, and no memory of an outage.
  host.links.refresh(id);
  const link = linkOf(host, run.record, remote);
  const { provision } = host.config.timing;
  const found = await reachMachine(link, { id, name, provision, startedAt, signal: run.signal });
  // The folder may have been moved, and a link left in its place.
  const root = remote.root && (await run.machine.realPath(remote.root)) === found ? remote.root : found;
  const memoryKills = await countMemoryKills(link, run.signal);
  await run.update((latest, own) => {
    // A machine that was made anew, for another user, has its folders elsewhere.
    if (remote.root !== root) delete latest.workspace;
    latest.remote = { ...remote, root };
    own.memoryKills = memoryKills;
  });
}

interface Attempt {
  id: string;
  name: string;
  /** How long it may take, from `startedAt`. */
  provision: string;
  startedAt: number;
  signal?: AbortSignal;
}

/** Returns Slipway's folder on the machine, once that has shown that it has all that a launch needs. */
export async function reachMachine(
  link: Link,
  { id, name, provision, startedAt, signal: stop }: Attempt,
): Promise<string> {
  const deadline = AbortSignal.timeout(Math.max(milliseconds(provision) - (Date.now() - startedAt), 10_000));
  const signal = AbortSignal.any([deadline, ...(stop ? [stop] : [])]);
  try {
    await link.carrier.machines?.provide(id, signal);
    const { root, env } = await openWhenReady(link, signal);
    const { stdout } = await remoteMachine(link, signal).run({ argv: ['git', 'version'], env, signal });
    if (isTooOld(stdout)) throw new Error(`It has ${stdout.trim()}, and 2.39 or later is needed.`);
    return root;
  } catch (error) {
    stop?.throwIfAborted();
    const output = error instanceof LaunchFailure ? (error.output ?? error.message) : messageOf(error);
    const isUnexplained = error === deadline.reason || (error as Error).name === 'AbortError';
    const cause = [deadline.aborted && `It was not ready within ${provision}.`, !isUnexplained && causeIn(output)]
      .filter(Boolean)
      .join(' ');
    throw new LaunchFailure('PROVISION_FAILED', `The executor ${name} cannot be used: ${cause}`, {
      hint: `Check executors.${name} in the worker's configuration. It needs git 2.39, Node 20 and /bin/sh. \`slipway doctor\` tries it.`,
      output: output.includes('\n') ? output : undefined,
    });
  }
}

async function openWhenReady(link: Link, signal: AbortSignal): Promise<Wire> {
  for (;;) {
    try {
      return await unlessAborted(link.open(), signal);
    } catch (error) {
      if (!NOT_READY.test(messageOf(error))) throw error;
      await sleep(1000, undefined, { signal }).catch(() => Promise.reject(error as Error));
    }
  }
}

/** Removes the launch's own machine, if it has one, and with `hasFolder` what it has on any other. */
export async function destroyMachine(run: Run, hasFolder = true): Promise<void> {
  const { host, id, record } = run;
  if (!record.remote) return;
  const { machines } = linkOf(host, record, record.remote).carrier;
  if (hasFolder && run.place.link && (!machines || record.remote.profile.root !== undefined))
    await run.machine.remove(run.scratch);
  await machines?.destroy(id);
  host.links.drop(id);
}
