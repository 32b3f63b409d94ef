import type { Config } from '../../contract/config.ts';
import { milliseconds } from '../../contract/duration.ts';
import type { Profile } from '../../contract/profile.ts';
import { isPullRequest } from '../../contract/request.ts';
import { createKeyedMutex } from '../../system/keyed-mutex.ts';
import { waitingFor } from '../../system/waits.ts';
import type { LaunchRecord } from '../records/record.ts';
import { WorkerShutdownError } from '../runtime/jobs.ts';
import { packAgentctlBundle, type AgentctlBundle } from './agentctl-bundle.ts';
import { MACHINE_ROOTS, type ShellOptions } from './drivers/driver.ts';
import { createDriverRegistry, type DriverDependencies } from './drivers/registry.ts';
import { createLink, type Link } from './link.ts';

export type Links = ReturnType<typeof createLinks>;

export interface LinkTarget extends ShellOptions {
  /** The profile's name. */
  name: string;
  profile: Profile;
  /** Slipway's folder on the machine, if an earlier connection found it. */
  root?: string;
}

interface LinkDependencies extends DriverDependencies {
  /** Whether to keep reconnecting to this launch's machine through an outage, or to fail at the first error. */
  shouldReconnect: (launchId: string) => boolean;
}

/** An sshd drops new connections once ten are logging in. */
const MAX_CONCURRENT_CONNECTS = 8;

/** This worker's links to remote machines, one for each launch. */
export function createLinks(dependencies: LinkDependencies) {
  const { hostId, config, shouldReconnect } = dependencies;
  const links = new Map<string, Link>();
  const driverFor = createDriverRegistry(dependencies);
  const withConnectSlot = createKeyedMutex();
  let agentctlBundle: Promise<AgentctlBundle> | undefined;
  let connects = 0;
  let isClosed = false;

  function close(id: string): void {
    links.get(id)?.close(new WorkerShutdownError());
    links.delete(id);
  }

  function to(id: string, { name, profile, root, isUntrusted }: LinkTarget): Link {
    const existing = links.get(id);
    if (existing) return existing;
    const driver = driverFor(profile);
    const defaultRoots = driver.machines ? MACHINE_ROOTS : ['~/.slipway'];
    const link = createLink({
      ...{ id, driver, isUntrusted, profile: name, owner: `${hostId} ${id}`, path: profile.path ?? [] },
      roots: [...(root === undefined ? [] : [root]), ...(profile.root === undefined ? defaultRoots : [profile.root])],
      limitConcurrency: (connect, signal) =>
        withConnectSlot(
          `${name} ${connects++ % MAX_CONCURRENT_CONNECTS}`,
          connect,
          waitingFor('other connections', { signal }),
        ),
      agentctlBundle: () => (agentctlBundle ??= packAgentctlBundle()),
      retryForMs: () => (shouldReconnect(id) ? milliseconds(config.timing.hostLost) : 0),
    });
    links.set(id, link);
    if (isClosed) close(id);
    return link;
  }

  return {
    /** The link with this id. A new link connects only when it is first used. */
    to,
    toLaunch: ({ id, runs }: LaunchRecord, remote: NonNullable<LaunchRecord['remote']>) =>
      to(id, {
        ...remote,
        profile: currentProfile(config, remote.name, remote.profile),
        isUntrusted: isPullRequest(runs[0].request),
      }),
    close,
    /** Makes the next use create a new link, unless a connection is open: a terminal may be using it. */
    closeIfIdle(id: string) {
      if (!links.get(id)?.current()) close(id);
    },
    closeAll() {
      isClosed = true;
      [...links.keys()].forEach(close);
    },
  };
}

/**
 * A launch follows changes to its profile. If the profile was removed or changed its type, the recorded copy is used.
 */
export function currentProfile({ executors }: Pick<Config, 'executors'>, name: string, recorded: Profile): Profile {
  const profile = executors[name];
  return profile?.type === recorded.type ? profile : recorded;
}
