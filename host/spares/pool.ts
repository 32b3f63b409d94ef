import { messageOf } from '../../contract/failure.ts';
import { sharedHistoryOf, type Home } from '../../system/home.ts';
import { createKeyedMutex } from '../../system/keyed-mutex.ts';
import type { Machine } from '../../system/machine.ts';
import { waitingFor, type Waiter } from '../../system/waits.ts';
import type { Links } from '../machines/links.ts';
import type { Locations } from '../machines/location.ts';
import type { Processes } from '../processes/processes.ts';
import type { Proxies } from '../proxy/proxies.ts';
import { spareIdOf, type LaunchRecord } from '../records/record.ts';
import type { RecordStore } from '../records/store.ts';
import type { Log } from '../runtime/log.ts';
import { isReady, type Spare } from './spare.ts';

export type SparePool = ReturnType<typeof createSparePool>;

interface PoolDependencies {
  home: Home;
  /** The worker's host. */
  machine: Machine;
  records: Pick<RecordStore, 'read' | 'update'>;
  locations: Pick<Locations, 'onHost'>;
  processes: Pick<Processes, 'stopAll' | 'stopFollowing'>;
  links: Pick<Links, 'toLaunch' | 'close'>;
  proxies: Pick<Proxies, 'close'>;
  log: Log;
}

/** The spare workspaces on this host. */
export function createSparePool(dependencies: PoolDependencies) {
  const { home, machine, records, locations, processes, links, proxies, log } = dependencies;
  const withLock = createKeyedMutex();
  /** The ids of the spares that this worker is creating now. */
  const inProgress = new Set<string>();
  /** The ids of the spares that launches have taken, whose records need not be read again. */
  const taken = new Set<string>();

  /** A spare whose record is unreadable may be a launch's workspace by now, so it is ignored. */
  async function read(id: string): Promise<Spare | undefined> {
    const record = await records.read(id).catch(() => undefined);
    return record?.spare && { ...record, spare: record.spare };
  }

  /**
   * Calls `work` with the spares that no launch has taken, newest first. No one else takes or withdraws one meanwhile.
   */
  function withAvailable<T>(work: (spares: Spare[]) => T | Promise<T>, waiter?: Waiter): Promise<T> {
    const listAndWork = async () => {
      const spares: Spare[] = [];
      for (const id of (await machine.list(home.spares)) ?? []) {
        const record = taken.has(id) ? undefined : await read(id);
        if (record?.spare.takenBy !== undefined) taken.add(id);
        else if (record) spares.push(record);
      }
      return work(spares.sort((a, b) => (b.spare.readyAt ?? 0) - (a.spare.readyAt ?? 0)));
    };
    return withLock('pool', listAndWork, waitingFor('the pool of spare workspaces', waiter));
  }

  /** Keeps launches from taking a spare. Its files are removed later, so that no launch waits for that. */
  async function withdraw(id: string): Promise<void> {
    await records.update(id, ({ spare }) => delete spare?.readyAt);
  }

  async function destroyMachine(spare: Spare | undefined): Promise<void> {
    if (!spare?.remote) return;
    const { id, remote } = spare;
    const { machines } = links.toLaunch(spare, remote).driver;
    links.close(id);
    await proxies.close(id);
    await processes.stopFollowing(id);
    await machines?.destroy(id).catch((error: unknown) => {
      log('warn', `The spare ${id} stays on ${remote.name}, until a \`slipway gc\` can remove it: ${messageOf(error)}`);
    });
  }

  async function discard(id: string): Promise<void> {
    await processes.stopAll(locations.onHost(id));
    await destroyMachine(await read(id));
    for (const folder of [home.workspace(id), sharedHistoryOf(home, id), home.launch(id)]) await machine.remove(folder);
    taken.delete(id);
  }

  /** Discards the spares that were withdrawn, or that a crash left unfinished. */
  async function discardUnready(): Promise<void> {
    // This copy comes before the records are read, so that a spare which is finished meanwhile is not discarded.
    const wasInProgress = new Set(inProgress);
    const isUnready = (spare: Spare) => !isReady(spare) && !wasInProgress.has(spare.id) && !inProgress.has(spare.id);
    for (const { id } of await withAvailable((spares) => spares.filter(isUnready))) await discard(id);
  }

  /**
   * Discards unfinished and withdrawn spares, taken spares that their launch no longer uses, and spares that have been
   * ready since `readyBy` or earlier. Returns only the ids of those old, ready spares. With `keepsOrphans`, a taken spare
   * stays if its launch has no record any more, because it may hold unsaved work.
   */
  async function cleanUp({ readyBy = 0, dryRun = false, keepsOrphans = false } = {}): Promise<string[]> {
    const { old, takenIds } = await withAvailable(async (spares) => {
      const ids = spares.flatMap(({ id, spare }) => ((spare.readyAt ?? Infinity) <= readyBy ? [id] : []));
      for (const id of dryRun ? [] : ids) await withdraw(id);
      return { old: ids, takenIds: [...taken] };
    });
    if (dryRun) return old;
    await discardUnready();
    for (const id of takenIds) {
      const { takenBy } = (await read(id))?.spare ?? {};
      const isUnusedBy = (launch?: LaunchRecord) => (launch ? spareIdOf(launch) !== id : !keepsOrphans);
      if (takenBy !== undefined && (await records.read(takenBy).then(isUnusedBy, () => false))) await discard(id);
    }
    return old;
  }

  return {
    read,
    withAvailable,
    withdraw,
    discard,
    discardUnready,
    cleanUp,
    inProgress,
    /** By spare key: why the last spare could not be created. */
    failures: new Map<string, { at: number; message: string }>(),
    async markTaken({ id, spare }: Spare, launchId: string): Promise<void> {
      await records.update(id, (latest) => (latest.spare = { ...spare, takenBy: launchId }));
    },
  };
}
