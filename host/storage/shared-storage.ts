// The host's use of the shared storage. No launch waits for a storage that is unreachable: the host's disk has everything, and
// uploads catch up.
import { EventEmitter, once } from 'node:events';
import { toFailure } from '../../contract/failure.ts';
import type { ResultUpdate } from '../../contract/result.ts';
import { createKeyedMutex } from '../../system/keyed-mutex.ts';
import { unlessAborted, withDeadline } from '../../system/promises.ts';
import type { Presence } from '../records/presence.ts';
import { ownerNumberOf, type LaunchRecord } from '../records/record.ts';
import type { RecordStore } from '../records/store.ts';
import type { Jobs } from '../runtime/jobs.ts';
import type { Log } from '../runtime/log.ts';
import { launchKeyOf, type LaunchKey } from './layout.ts';
import { listLaunch, type Listing } from './listing.ts';
import { withStorageDeadline, type Storage, type StorageService } from './objects/storage.ts';
import { listPendingRemovals, noteRemoval, removeStoredLaunch } from './remove.ts';
import { createUploadQueue } from './upload-queue.ts';
import {
  findPendingParts,
  NotOwnerError,
  requireOwnership,
  uploadLateWork,
  uploadLaunch,
  type UploadDependencies,
} from './upload.ts';

export type SharedStorage = ReturnType<typeof createSharedStorage>;

interface SharedStorageDependencies extends Omit<UploadDependencies, 'storageName' | 'withBaseLock'> {
  records: Pick<RecordStore, 'read' | 'ids'>;
  jobs: Pick<Jobs, 'join' | 'abort'>;
  log: Log;
  /** Called when another host turns out to own a launch. If it fails, it is called again. */
  onNotOwner: (id: string, signal: AbortSignal) => Promise<void>;
  presence: Pick<Presence, 'mayHaveLost'>;
}

/** A storage that takes longer than this to list a launch counts as unreachable, until it answers. */
const UNREACHABLE_AFTER_MS = 2000;
/** How long the end of a run waits for a storage that answers. */
const MAX_FLUSH_MS = 10_000;
const OUTAGE_VALID_MS = 10_000;
const MAX_OWNER_CHECK_MS = 15_000;

export function createSharedStorage(dependencies: SharedStorageDependencies, service: StorageService) {
  const { home, records, presence } = dependencies;
  const uploading = { ...dependencies, storageName: service.name, withBaseLock: createKeyedMutex() };
  const queue = createUploadQueue(dependencies, upload);
  const outages = new EventEmitter().setMaxListeners(0);
  let lastOutage: { reason: string; at: number } | undefined;
  /** The launches that an upload has found to belong to another host, by `ownershipOf`. */
  const lost = new Map<string, NotOwnerError>();

  /** An idle host does not learn that the storage is back, so it tries again after a while. */
  function outage(): string | undefined {
    const isCurrent = lastOutage && (queue.pending().length > 0 || Date.now() - lastOutage.at < OUTAGE_VALID_MS);
    return isCurrent ? lastOutage?.reason : undefined;
  }

  function setOutage(reason: string): void {
    lastOutage = { reason, at: Date.now() };
    outages.emit('begin');
  }

  /** Watches a small request, to learn whether the storage is unreachable. */
  async function observe<T>(request: Promise<T>): Promise<T> {
    const timer = setTimeout(setOutage, UNREACHABLE_AFTER_MS, `The storage ${service.name} does not answer.`);
    try {
      const answer = await request;
      lastOutage = undefined;
      return answer;
    } catch (error) {
      const { code, message } = toFailure(error);
      if (code === 'STORAGE_UNAVAILABLE') setOutage(message);
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Runs small requests, and fails with `STORAGE_UNAVAILABLE` after `ms`. */
  function within<T>(ms: number, work: (storage: Storage) => Promise<T>): Promise<T> {
    return observe(withStorageDeadline(service, ms, (signal) => work(service.open(signal))));
  }

  async function upload(id: string, signal: AbortSignal): Promise<void> {
    const storage = service.open(signal);
    for (const key of await listPendingRemovals(home))
      if (key.id === id) await observe(removeStoredLaunch(storage, home, key));
    const record = await records.read(id);
    if (!record) return;
    const listing = await observe(listLaunch(storage, launchKeyOf(record)));
    try {
      if (await uploadLaunch(uploading, { storage, signal }, record, listing)) queue.request(id);
    } catch (error) {
      if (!(error instanceof NotOwnerError)) throw error;
      lost.set(ownershipOf(record), error);
      void giveUp(id);
    }
  }

  /** This runs beside the uploads, because it ends them. */
  function giveUp(id: string): Promise<void> {
    return dependencies.jobs
      .join(`give up ${id} `, (signal) => dependencies.onNotOwner(id, signal))
      .catch((error: unknown) => {
        dependencies.log('warn', `Giving a launch up will be tried again: ${toFailure(error).message}`, { launch: id });
        setTimeout(queue.request, MAX_OWNER_CHECK_MS, id).unref();
      });
  }

  /** Waits for a launch's upload, unless the storage is unreachable. */
  async function awaitUpload(id: string): Promise<void> {
    if (outage() !== undefined) {
      queue.request(id);
      return;
    }
    const done = new AbortController();
    const waiting = Promise.race([queue.uploadNow(id), once(outages, 'begin', { signal: done.signal })]);
    await withDeadline(done.signal, { ms: MAX_FLUSH_MS, reason: new Error() }, (signal) =>
      unlessAborted(waiting, signal),
    ).catch(() => undefined);
    done.abort();
  }

  return {
    name: service.name,
    open: service.open,
    close: service.close,
    within,
    /** Why the storage counts as unreachable. Undefined while it answers. */
    outage,
    request: queue.request,
    pending: queue.pending,
    cancelUploads: queue.cancel,

    /** Queues what an earlier worker has left to upload or to remove. */
    async catchUp(signal: AbortSignal): Promise<void> {
      for (const { id } of await listPendingRemovals(home)) queue.request(id);
      for (const id of await records.ids()) {
        const record = signal.aborted ? undefined : await records.read(id).catch(() => undefined);
        if (record && (await findPendingParts(uploading, record)).length > 0) queue.request(id);
      }
    },

    /** Uploads a launch, and returns what its result is to say about the storage. */
    async flush(id: string): Promise<ResultUpdate> {
      await awaitUpload(id);
      const record = await records.read(id);
      const pending = record ? await findPendingParts(uploading, record) : [];
      const reason = outage() ?? queue.pending().find((it) => it.id === id)?.error ?? 'The upload is slow.';
      const warning = `Only this host has these parts of the launch, until its uploads have caught up: ${pending.join(', ')}. ${reason}`;
      return { storage: { isSafe: pending.length === 0, pending }, warnings: pending.length > 0 ? [warning] : [] };
    },

    /**
     * Throws `NotOwnerError` if another host has the launch now. Only a host that has counted as gone can have lost a
     * launch, so any other goes on while the storage is unreachable, and gets no listing.
     */
    async requireOwner(record: LaunchRecord): Promise<Listing | undefined> {
      const known = lost.get(ownershipOf(record));
      if (known) throw known;
      const isCertain = !presence.mayHaveLost(record);
      if (isCertain && outage() !== undefined) return undefined;
      const listing = await within(isCertain ? UNREACHABLE_AFTER_MS : MAX_OWNER_CHECK_MS, (storage) =>
        listLaunch(storage, launchKeyOf(record)),
      ).catch((error: unknown) => {
        if (!isCertain) throw error;
      });
      if (listing) requireOwnership(record, listing);
      return listing ?? undefined;
    },

    /** Whether the launch has work that was not uploaded. */
    hasPendingWork: async (record: LaunchRecord) => (await findPendingParts(uploading, record)).includes('work'),
    uploadLateWork: (record: LaunchRecord, signal: AbortSignal) =>
      uploadLateWork(uploading, { storage: service.open(signal), signal }, record),

    /** Removes a launch from the storage, now or when that is back. `removeLocally` removes it from the host. */
    async remove(key: LaunchKey, removeLocally: () => Promise<void>): Promise<void> {
      await queue.cancel(key.id);
      await noteRemoval(home, key);
      await removeLocally();
      await awaitUpload(key.id);
    },
  };
}

/** Names one period in which this host has owned a launch. */
function ownershipOf(record: LaunchRecord): string {
  return `${record.runs[0].id} ${ownerNumberOf(record)}`;
}
