import { join } from 'node:path';
import type { Config } from '../../contract/config.ts';
import { messageOf } from '../../contract/failure.ts';
import type { Collected } from '../../contract/operations.ts';
import { profilesOf, type Profile } from '../../contract/profile.ts';
import { shorten } from '../../contract/text.ts';
import { sharedHistoryOf, type Home } from '../../system/home.ts';
import type { KeyedMutex } from '../../system/keyed-mutex.ts';
import { launchName } from '../../system/launch-name.ts';
import type { Machine } from '../../system/machine.ts';
import { waitFor, waitingFor, type Waiter } from '../../system/waits.ts';
import type { MirrorCache } from '../cache/mirrors.ts';
import { launchLockWait } from '../lifecycle/admit.ts';
import type { Link } from '../machines/link.ts';
import { launchNameOf, type Links } from '../machines/links.ts';
import { launchesFolder, mirrorsFolder } from '../machines/location.ts';
import { remoteMachine } from '../machines/remote-machine.ts';
import type { Processes } from '../processes/processes.ts';
import { lastRun } from '../records/record.ts';
import type { RecordStore } from '../records/store.ts';

export interface LeftoverDependencies {
  hostId: string;
  home: Home;
  /** The worker's host. */
  machine: Machine;
  config: Pick<Config, 'executors'>;
  records: Pick<RecordStore, 'ids' | 'idOf' | 'read'>;
  links: Pick<Links, 'to' | 'close'>;
  processes: Pick<Processes, 'stopAll'>;
  mirrors: Pick<MirrorCache, 'withLock'>;
  withLaunchLock: KeyedMutex;
}

/** What this host has created on one executor, by the launch's name: machines, or folders on a shared machine. */
interface Resources {
  list(knownIds: () => Promise<string[]>): Promise<string[]>;
  destroy(id: string): Promise<void>;
  /** Removes the mirrors of a shared machine that has no launch left. */
  removeUnusedMirrors?(): Promise<void>;
}

/** Removes the remote machines and folders that this host created for launches which no longer need them. */
export async function collectLeftovers(dependencies: LeftoverDependencies, dryRun: boolean, waiter: Waiter) {
  const { config, records, links, withLaunchLock } = dependencies;
  const found: Pick<Collected, 'leftovers' | 'kept'> = { leftovers: [], kept: [] };
  const profiles = profilesOf(config);
  for (const [executor, profile] of profiles) {
    const linkId = `gc ${crypto.randomUUID()}`;
    try {
      const link = links.to(linkId, { name: executor, profile, isUntrusted: true });
      const resources: Resources = link.driver.machines ?? (await foldersOn(dependencies, link, executor, waiter));
      const list = () => resources.list(async () => (await records.ids()).map(launchName));
      for (const machineId of await list()) {
        const name = launchNameOf(machineId);
        const launchId = (await records.idOf(name)) ?? name;
        const id = name === machineId ? launchId : machineId;
        if (found.leftovers.some((it) => it.id === id && profiles.get(it.executor)?.type === profile.type)) continue;
        // Checked first without the lock, which an apply of a launch that is still needed can hold for long.
        if (await isNeeded(records, machineId, profile)) continue;
        // The lock keeps a new run of the launch from starting meanwhile, and waits for a verify command's sandbox.
        await withLaunchLock(
          launchId,
          async () => {
            if (await isNeeded(records, machineId, profile)) return;
            // A sprite of no known launch is listed by its name. A new launch may have adopted it since.
            if (!dryRun && !(await list()).includes(machineId)) return;
            if (!dryRun) await resources.destroy(machineId);
            found.leftovers.push({ id, executor });
          },
          launchLockWait(launchId, waiter),
        );
      }
      if (!dryRun) await resources.removeUnusedMirrors?.();
    } catch (error) {
      waiter.signal?.throwIfAborted();
      found.kept.push({ id: `executors.${executor}`, reason: shorten(messageOf(error), 300) });
    } finally {
      links.close(linkId);
    }
  }
  if (!dryRun) await removeUnusedHistories(dependencies, waiter);
  return found;
}

/** A launch that was removed while its machine was out of reach has left its links to the mirror's packs. */
async function removeUnusedHistories({ home, machine, records, withLaunchLock }: LeftoverDependencies, waiter: Waiter) {
  for (const name of (await machine.list(home.sharedHistories)) ?? []) {
    const id = (await records.idOf(launchNameOf(name))) ?? name;
    const isUsed = () => machine.kindOf(home.launch(id));
    if (await isUsed()) continue;
    const remove = async () => (await isUsed()) ?? machine.remove(sharedHistoryOf(home, name));
    await withLaunchLock(id, remove, launchLockWait(id, waiter));
  }
}

async function isNeeded(
  records: Pick<RecordStore, 'idOf' | 'read'>,
  machineId: string,
  { type }: Profile,
): Promise<boolean> {
  try {
    const id = await records.idOf(machineId);
    const record = id === undefined ? undefined : await records.read(id);
    // Two profiles of one type may lead to the same machine, so types are compared, not names.
    return (
      record?.remote?.profile.type === type &&
      (!lastRun(record).end || (record.workspace?.state ?? 'removed') !== 'removed')
    );
  } catch {
    // An unreadable record may yet be restored from a backup.
    return true;
  }
}

async function foldersOn(
  { hostId, processes, mirrors }: LeftoverDependencies,
  link: Link,
  executor: string,
  waiter: Waiter,
) {
  const machine = remoteMachine(link, waiter);
  const { root } = await waitFor(link.open(), waitingFor(`a connection to the executor ${executor}`, waiter));
  const launches = launchesFolder(root, hostId);
  return {
    list: async () => (await machine.list(launches)) ?? [],
    async destroy(launchId) {
      const scratch = join(launches, launchId);
      // Without the link, the remote output is not copied: the launch has no use for it.
      await processes.stopAll({ launchId, machine, scratch });
      await machine.remove(scratch);
    },
    async removeUnusedMirrors() {
      const folder = mirrorsFolder(root, hostId, executor);
      for (const name of (await machine.list(folder)) ?? []) {
        const path = join(folder, name);
        await mirrors.withLock(
          path,
          async () => (await machine.list(launches))?.length || machine.remove(path),
          waitingFor(`a launch's copy to the executor ${executor}`, waiter),
        );
      }
    },
  } satisfies Resources;
}
