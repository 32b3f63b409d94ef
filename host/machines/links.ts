import type { Config } from '../../contract/config.ts';
import { milliseconds } from '../../contract/duration.ts';
import { MACHINE_ROOTS, profilesOf, remoteSettingsOf, type Profile } from '../../contract/profile.ts';
import { shortHash } from '../../system/home.ts';
import { launchName } from '../../system/launch-name.ts';
import { createLimiter } from '../../system/limiter.ts';
import { isRestricted, type LaunchRecord } from '../records/record.ts';
import { WorkerShutdownError } from '../runtime/jobs.ts';
import { agentctlPackages, packAgentctlBundle, type AgentctlBundle } from './agentctl-bundle.ts';
import type { ShellOptions } from './drivers/driver.ts';
import { createDriverRegistry, type DriverDependencies } from './drivers/registry.ts';
import { createLink, type Link } from './link.ts';

export type Links = ReturnType<typeof createLinks>;

export interface LinkTarget extends ShellOptions {
  /** The launch that the machine is for. Default: the link's id. */
  launchId?: string;
  /** The profile's name. */
  name: string;
  profile: Profile;
  /** Slipway's folder on the machine, if an earlier connection found it. */
  root?: string;
}

interface LinkDependencies extends DriverDependencies {
  /** Whether to keep reconnecting to this launch's machine through an outage, or to fail at the first error. */
  shouldReconnect: (launchId: string) => boolean;
  /** Called when a link's connection has closed because nothing uses it. */
  onIdle?: (link: Link) => void;
}

/** An sshd drops new connections once ten are logging in. */
const MAX_CONCURRENT_CONNECTS = 8;

/** This worker's links to remote machines, by the id of the machine. */
export function createLinks(dependencies: LinkDependencies) {
  const { hostId, config, shouldReconnect, onIdle } = dependencies;
  const links = new Map<string, Link>();
  const driverFor = createDriverRegistry({ ...dependencies, agentctlPackages });
  const limiters = new Map<string, ReturnType<typeof createLimiter>>();
  let agentctlBundle: Promise<AgentctlBundle> | undefined;
  let isClosed = false;

  function limiterOf(profile: string) {
    const limiter = limiters.get(profile) ?? createLimiter(MAX_CONCURRENT_CONNECTS);
    limiters.set(profile, limiter);
    return limiter;
  }

  function close(id: string): void {
    links.get(id)?.close(new WorkerShutdownError());
    links.delete(id);
  }

  function to(id: string, { launchId = id, name, profile, root, isUntrusted }: LinkTarget): Link {
    const existing = links.get(id);
    if (existing) return existing;
    const driver = driverFor(profile);
    const defaultRoots = driver.machines ? MACHINE_ROOTS : ['~/.slipway'];
    const installation = driver.installation?.(id);
    const wantedRoot = installation?.root ?? remoteSettingsOf(profile).root;
    const link: Link = createLink({
      ...{ id, launchId, driver, isUntrusted, profile: name, owner: `${hostId} ${id}`, path: profile.path ?? [] },
      roots: [...(root === undefined ? [] : [root]), ...(wantedRoot === undefined ? defaultRoots : [wantedRoot])],
      limitConcurrency: limiterOf(name),
      agentctl: async () => installation?.agentctl ?? (agentctlBundle ??= packAgentctlBundle()),
      onIdle: () => onIdle?.(link),
      retryForMs: () =>
        id === launchName(launchId) && shouldReconnect(launchId) ? milliseconds(config.timing.hostLost) : 0,
    });
    links.set(id, link);
    if (isClosed) close(id);
    return link;
  }

  return {
    /** The link with this id. A new link connects only when it is first used. */
    to,
    /** The link to a launch's machine, or to a temporary machine of the same executor. */
    toLaunch: (record: LaunchRecord, remote: NonNullable<LaunchRecord['remote']>, machineId = launchName(record.id)) =>
      to(machineId, {
        ...remote,
        launchId: record.id,
        profile: currentProfile(config, remote.name, remote.profile),
        isUntrusted: isRestricted(record, record.runs[0].request),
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
export function currentProfile(config: Pick<Config, 'executors'>, name: string, recorded: Profile): Profile {
  const profile = profilesOf(config).get(name);
  return profile?.type === recorded.type ? profile : recorded;
}

/** The id of a machine that one operation on a launch has to itself. No launch's name contains "~". */
export function temporaryMachineId(launchId: string, operationId: string): string {
  return `${launchName(launchId)}~${shortHash(operationId)}`;
}

export function launchNameOf(machineId: string): string {
  return machineId.replace(/~.*/, '');
}
