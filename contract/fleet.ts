/** What a worker tells the fleet of itself. It is the identity of its poller, so Temporal keeps the list of hosts. */
export interface HostInfo {
  name: string;
  hostId: string;
  gateway: string;
  /** The names of its profiles. */
  profiles: string[];
}

const IDENTITY = /^(.*) host=(\S+) gateway=(\S+) profiles=(\S*)$/;

export function identityOf({ name, hostId, gateway, profiles }: HostInfo): string {
  return `${name} host=${hostId} gateway=${gateway} profiles=${profiles.join(',')}`;
}

export function hostInfoOf(identity: string): HostInfo | undefined {
  const [, name, hostId = '', gateway = '', profiles = ''] = IDENTITY.exec(identity) ?? [];
  return name === undefined ? undefined : { name, hostId, gateway, profiles: profiles.split(',').filter(Boolean) };
}

/** The task queue that only one host polls. */
export function hostQueue(taskQueue: string, hostId: string): string {
  return `${taskQueue}@${hostId}`;
}

/** Where launches wait their turn. A host polls it only while it has room, and that executor. */
export function waitingQueue(taskQueue: string, executor: string): string {
  return `${taskQueue}+${executor === 'worktree' ? 'local' : executor}`;
}
