/** The id of the one activity of a host's workflow. Each heartbeat of that activity is a report of the host. */
export const PRESENCE_ACTIVITY = 'presence';
/** The signal that ends a workflow whose host was forgotten. Its argument is the host's id. */
export const HOST_FORGOTTEN = 'hostForgotten';

/**
 * What a worker publishes about itself. It is encoded in the identity of the worker's poller.
 */
export interface HostInfo {
  name: string;
  hostId: string;
  gateway: string;
  /** The names of the worker's executor profiles. */
  profiles: string[];
}

const IDENTITY = /^(.*) host=(\S+) gateway=(\S+) profiles=(\S*)$/;

export function formatWorkerIdentity({ name, hostId, gateway, profiles }: HostInfo): string {
  return `${name} host=${hostId} gateway=${gateway} profiles=${profiles.join(',')}`;
}

export function parseWorkerIdentity(identity: string): HostInfo | undefined {
  const [, name, hostId = '', gateway = '', profiles = ''] = IDENTITY.exec(identity) ?? [];
  return name === undefined ? undefined : { name, hostId, gateway, profiles: profiles.split(',').filter(Boolean) };
}

/** The task queue that only one host polls. */
export function hostQueue(taskQueue: string, hostId: string): string {
  return `${taskQueue}@${hostId}`;
}

/** The task queue in which launches wait for a host. A host polls it only if it has that executor and free capacity. */
export function waitingQueue(taskQueue: string, executor: string): string {
  return `${taskQueue}+${executor === 'worktree' ? 'local' : executor}`;
}

/** Among a worker's `profiles`, this says that it has bubblewrap, for the built-in sandbox. No profile has this name. */
export const HAS_BUBBLEWRAP = '+sandbox';
