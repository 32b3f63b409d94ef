// Which host has a launch. Temporal knows the host of its last run. The storage knows whether it has moved since.
import { setTimeout as sleep } from 'node:timers/promises';
import { commandLine } from '../contract/command-line.ts';
import { LaunchFailure, launchRunning } from '../contract/failure.ts';
import type { Host } from '../host/host.ts';
import { cannotResumeWorktree } from '../host/lifecycle/run-request.ts';
import { claimLaunch, findStoredLaunch, type StoredLaunch } from '../host/storage/listing.ts';
import { availableExecutors } from '../host/workspaces/machine.ts';
import type { Fleet } from './fleet.ts';

export interface LaunchQuery {
  id: string;
  /** The host of the launch's last run, if Temporal still has that run. */
  hostId: string | undefined;
  /** The run id of the workflow that asks. */
  runId: string;
  purpose?: 'resume' | 'removal';
}

/** An activity on the shared task queue has 5 s. A launch whose host is not gone can do without the storage. */
const LOOKUP_MS = { needed: 3000, optional: 1500 };
/** Some services make hosts that race wait for seconds. The activity is then scheduled again, and finds the winner. */
const CLAIM_MS = 30_000;

/** The id of the host that owns a launch. If that host is gone, another becomes the owner. Undefined if none is known. */
export async function locateLaunch(host: Host, fleet: Fleet, query: LaunchQuery): Promise<string | undefined> {
  const { storage } = host;
  const { id, hostId, runId, purpose } = query;
  // Errors are ignored, because a launch can then still wait for its host.
  const statusOf = async (other: string | undefined) =>
    other === undefined || other === host.hostId
      ? 'up'
      : fleet.statusOf(other).then(
          (it) => it?.state,
          () => 'up',
        );
  const isKnownHostGone = (await statusOf(hostId)) === 'gone';
  const lookUp = (ms: number) => storage?.within(ms, (objects) => findStoredLaunch(objects, id, hostId));
  const stored = isKnownHostGone
    ? await lookUp(LOOKUP_MS.needed)
    : await (storage?.outage() ? undefined : lookUp(LOOKUP_MS.optional)?.catch(() => undefined));

  if (!storage || !stored) {
    if (!isKnownHostGone) return hostId;
    if (purpose === 'removal') return host.hostId;
    throw notStored(id, hostId ?? '', storage !== undefined);
  }
  // Every host that has a storage reports, so one that Temporal does not know was forgotten long ago.
  if (((await statusOf(stored.owner.hostId)) ?? 'gone') !== 'gone') return stored.owner.hostId;
  const settleMs = host.presence.msUntilOthersReport();
  if (settleMs > 0) {
    await sleep(settleMs);
    if (((await statusOf(stored.owner.hostId)) ?? 'gone') !== 'gone') return stored.owner.hostId;
  }
  if (((await fleet.openRunOf(id)) ?? runId) !== runId) throw launchRunning(id);
  if (purpose === 'resume' && stored.owner.executor === 'worktree') throw cannotResumeWorktree(id);
  const successor = await chooseSuccessor(host, fleet, stored);
  return (await storage.within(CLAIM_MS, (objects) => claimLaunch(objects, stored, successor))).hostId;
}

/** This host, unless it is leaving or lacks the launch's executor, and another is better. */
async function chooseSuccessor(host: Host, fleet: Fleet, { owner: { executor } }: StoredLaunch) {
  const self = { host: host.hostName, hostId: host.hostId };
  if (!host.capacity.isLeaving() && availableExecutors(host).includes(executor)) return self;
  const better = (await fleet.hostsThatAreUp()).find(
    ({ isDraining, executors, storage }) =>
      !isDraining && executors?.includes(executor) && storage?.name === host.storage?.name,
  );
  return better ? { host: better.name, hostId: better.id } : self;
}

function notStored(id: string, hostId: string, hasStorage: boolean): LaunchFailure {
  const reason = hasStorage ? 'the launch never reached the storage' : 'there is no shared storage';
  return new LaunchFailure('HOST_LOST', `The launch ${id} is on the host ${hostId}, which is gone, and ${reason}.`, {
    hint: `If that host still exists, start its worker. Otherwise \`${commandLine('rm', id)}\` frees the id.`,
  });
}
