import { basename, dirname, join } from 'node:path';
import type { Profile } from '../../contract/profile.ts';
import { isPullRequest } from '../../contract/request.ts';
import type { Machine } from '../../system/machine.ts';
import type { Host } from '../host.ts';
import type { LaunchRecord } from '../records/record.ts';
import type { Link } from './link.ts';
import { remoteMachine } from './remote-machine.ts';

/** A machine, and where a launch keeps its things on it. */
export interface Place {
  id: string;
  machine: Machine;
  /** The launch's own folder, outside its workspace. */
  scratch: string;
  /** Where a workspace of its own goes. */
  workspace: string;
  mirror(repo: string): string;
  /** On a remote machine, this only holds a snapshot until the host has it. */
  store(repo: string): string;
  /** Absent on the worker's host. */
  link?: Link;
}

export function placeOnHost({ home, machine }: Host, id: string): Place {
  return {
    id,
    machine,
    scratch: home.launch(id),
    workspace: home.workspace(id),
    mirror: home.mirror,
    store: home.snapshotStore,
  };
}

/** Where the launch's workspace is. Until a remote machine has been reached, that is the host. */
export function placeOf(host: Host, record: LaunchRecord, signal?: AbortSignal): Place {
  const { id, remote } = record;
  if (remote?.root === undefined) return placeOnHost(host, id);
  const link = linkOf(host, record, remote);
  const scratch = join(launchesIn(host, remote.root), id);
  const mirrors = link.carrier.machines ? join(scratch, 'mirror') : mirrorsIn(host, remote.root, remote.name);
  return {
    id,
    link,
    machine: remoteMachine(link, signal),
    scratch,
    workspace: join(scratch, 'workspace'),
    mirror: (repo) => join(mirrors, basename(host.home.mirror(repo))),
    store: () => join(scratch, 'store.git'),
  };
}

export function linkOf(host: Host, { id, runs }: LaunchRecord, remote: NonNullable<LaunchRecord['remote']>): Link {
  const profile = currentProfile(host, remote.name, remote.profile);
  return host.links.to(id, { ...remote, profile, isForStranger: isPullRequest(runs[0].request) });
}

/** A launch follows its profile's changes, and outlives the profile itself. */
export function currentProfile({ config }: Host, name: string, recorded: Profile): Profile {
  const profile = config.executors[name];
  return profile?.type === recorded.type ? profile : recorded;
}

/** Workers that share a machine each have a folder there. */
export function launchesIn({ id }: Host, root: string): string {
  return join(root, id, 'launches');
}

export function mirrorsIn({ id }: Host, root: string, profile: string): string {
  return join(root, id, 'mirrors', profile);
}

/** An agentctl's folder. On the host it follows from the ids alone, so a run can be stopped without its record. */
export function agentctlFolder({ scratch }: Place, occasion = ''): string {
  return join(scratch, 'runs', occasion);
}

export function keyOfFolder(folder: string) {
  return { id: basename(dirname(dirname(folder))), runId: basename(folder) };
}
