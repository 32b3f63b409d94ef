import { basename, join } from 'node:path';
import type { Environment, Home } from '../../system/home.ts';
import { launchName } from '../../system/launch-name.ts';
import type { Machine } from '../../system/machine.ts';
import type { Waiter } from '../../system/waits.ts';
import type { LaunchRecord } from '../records/record.ts';
import type { Link } from './link.ts';
import type { Links } from './links.ts';
import { remoteMachine } from './remote-machine.ts';

/** A machine, and the paths that one launch uses on it. */
export interface Location {
  launchId: string;
  machine: Machine;
  /** The launch's private folder, outside its workspace. */
  scratch: string;
  /** Where the launch's own clone goes. */
  defaultWorkspace: string;
  mirror: (repo: string) => string;
  /** On a remote machine, the store holds a snapshot only until it has been copied to the worker's host. */
  snapshotStore: (repo: string) => string;
  /**
   * The HOME of untrusted code. A workspace that was a spare keeps the spare's, with what the warm script put there.
   */
  untrustedHome: (spareId: string | undefined) => string;
  /** The link to a remote machine. Absent on the worker's host. */
  link?: Link;
}

export interface Locations {
  onHost: (launchId: string) => Location;
  /** Where the launch's workspace is. Until a remote machine has been reached, that is the worker's host. */
  of: (record: LaunchRecord, waiter?: Waiter) => Location;
  /** A temporary machine of the launch's executor, whose driver must have an `installation`. */
  temporary: (record: LaunchRecord, machineId: string, waiter?: Waiter) => Location;
}

interface LocationDependencies {
  hostId: string;
  home: Home;
  machine: Machine;
  links: Pick<Links, 'toLaunch'>;
  /** The variables that lead a machine's programs to the launch proxy, if the launch has one. */
  proxyVariables: (record: LaunchRecord) => Environment;
}

export function createLocations({ hostId, home, machine, links, proxyVariables }: LocationDependencies): Locations {
  const onHost = (launchId: string): Location => ({
    launchId,
    machine,
    scratch: home.launch(launchId),
    defaultWorkspace: home.workspace(launchId),
    mirror: home.mirror,
    snapshotStore: home.snapshotStore,
    untrustedHome: (spareId) => join(home.launch(spareId ?? launchId), 'home'),
  });

  function onMachine(record: LaunchRecord, machineId: string, waiter: Waiter | undefined): Location {
    const { id, remote } = record;
    if (remote?.root === undefined) throw new Error(`The launch ${id} has no machine.`);
    const link = links.toLaunch(record, remote, machineId);
    const launches = launchesFolder(remote.root, hostId);
    const scratchOf = (owner: string) => link.driver.installation?.(owner).root ?? join(launches, owner);
    const scratch = scratchOf(machineId);
    // A temporary machine has nothing of the launch's spare.
    const spareScratch = (spareId: string | undefined) =>
      spareId && machineId === launchName(id) ? scratchOf(spareId) : scratch;
    const mirrors = link.driver.machines
      ? join(spareScratch(remote.spare), 'mirror')
      : mirrorsFolder(remote.root, hostId, remote.name);
    const remoteHost = remoteMachine(link, waiter);
    return {
      launchId: id,
      link,
      machine: { ...remoteHost, env: async () => ({ ...(await remoteHost.env()), ...proxyVariables(record) }) },
      scratch,
      defaultWorkspace: join(scratch, 'workspace'),
      mirror: (repo) => join(mirrors, basename(home.mirror(repo))),
      snapshotStore: () => join(scratch, 'store.git'),
      untrustedHome: (spareId) => join(spareScratch(spareId), 'home'),
    };
  }

  return {
    onHost,
    of: (record, waiter) =>
      record.remote?.root === undefined ? onHost(record.id) : onMachine(record, launchName(record.id), waiter),
    temporary: onMachine,
  };
}

export function companionsFolderOf({ scratch }: Pick<Location, 'scratch'>): string {
  return join(scratch, 'companions');
}

/** `root` is Slipway's folder on a remote machine. Workers that share the machine each have a folder in it. */
export function launchesFolder(root: string, hostId: string): string {
  return join(root, hostId, 'launches');
}

export function mirrorsFolder(root: string, hostId: string, profileName: string): string {
  return join(root, hostId, 'mirrors', profileName);
}
