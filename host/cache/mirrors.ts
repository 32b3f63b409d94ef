import { createKeyedMutex, type KeyedMutex } from '../../system/keyed-mutex.ts';
import { waitingFor } from '../../system/waits.ts';
import { withLfsObjects, type LfsCacheDependencies, type LfsRequest } from './lfs.ts';
import { validMarkerOf, type Mirror, type MirrorClient, type Upstream } from './mirror.ts';
import { createRequestCoalescer } from './request-coalescer.ts';
import { createStallGuard, FetchPreemptedError } from './stalled-fetch.ts';
import { updateMirror } from './update-mirror.ts';
import { createCacheUsage, type CacheUsage } from './usage.ts';

/** The mirrors of remotes, and the LFS objects, that launches share. */
export interface MirrorCache {
  /**
   * Fetches the remote into its mirror, and keeps the mirror's files in place while `use` reads them. Every call
   * fetches with the caller's own credential, so a caller that the remote rejects gets nothing from the cache.
   */
  withMirror: <T>(client: MirrorClient, upstream: Upstream, use: UseMirror<T>) => Promise<T>;
  /** Makes the next launch clone the mirror again. */
  invalidate: (client: MirrorClient, url: string) => Promise<void>;
  withLfsObjects: (request: LfsRequest) => Promise<void>;
  /** Serialises the writers of one mirror, by its path. */
  withLock: KeyedMutex;
  usage: CacheUsage;
}

export type UseMirror<T> = (mirror: Mirror) => Promise<T>;

export function createMirrorCache(host: LfsCacheDependencies): MirrorCache {
  const usage = createCacheUsage();
  const withLock = createKeyedMutex();
  const coalesce = createRequestCoalescer<Upstream, Mirror>(withLock);

  /** The calls of `fetch` in progress, each with the path of its mirror. */
  const calls = new Map<Upstream, string>();
  const unlessStalled = createStallGuard();

  async function fetchWithOthers(client: MirrorClient, upstream: Upstream, path: string): Promise<Mirror> {
    try {
      return await coalesce({
        lockKey: path,
        groupKey: upstream.credentialKey,
        request: upstream,
        wait: waitingFor(`another launch's fetch of ${upstream.name}`, client),
        work(all) {
          const hasWaiters = () => [...calls].some(([call, mirror]) => mirror === path && !all.includes(call));
          return unlessStalled(client, path, hasWaiters, (guarded) =>
            updateMirror(usage, guarded, combine(upstream, all)),
          );
        },
      });
    } catch (error) {
      if (error instanceof FetchPreemptedError) return fetchWithOthers(client, upstream, path);
      throw error;
    }
  }

  async function fetch(client: MirrorClient, upstream: Upstream): Promise<Mirror> {
    const path = client.mirrorPath(upstream.url);
    calls.set(upstream, path);
    const mirror = await fetchWithOthers(client, upstream, path).finally(() => calls.delete(upstream));
    // A shared fetch also brings the pull requests of other callers.
    const isRequested = (ref: string) =>
      !ref.startsWith('refs/slipway/') || upstream.pullRefs.some(({ local }) => local === ref);
    return { ...mirror, refs: new Map([...mirror.refs].filter(([ref]) => isRequested(ref))) };
  }

  return {
    async withMirror(client, upstream, use) {
      const path = client.mirrorPath(upstream.url);
      const removeWaiter = usage.addWaiter(path, client.onProgress);
      try {
        // The mirror may be removed between the fetch and the read. It is then fetched again.
        for (;;) {
          const mirror = await fetch(client, upstream);
          const read = async () => mirror.generation === usage.generationOf(path) && { value: await use(mirror) };
          const used = await usage.read(path, read, client);
          if (!used) continue;
          host.metrics.cacheLookup(upstream.kind, mirror.wasCached);
          return used.value;
        }
      } finally {
        removeWaiter();
        if (client.isOnWorkerHost) usage.events.emit('used', path);
      }
    },

    async invalidate(client, url) {
      const { machine, mirrorPath, isOnWorkerHost } = client;
      const path = mirrorPath(url);
      // A relayed mirror has no marker, and is updated by comparing the names of its packs. So the whole folder is
      // removed.
      const remove = () =>
        isOnWorkerHost ? machine.remove(validMarkerOf(path)) : usage.discard(path, () => machine.remove(path), client);
      await withLock(path, remove, waitingFor(`another launch's fetch of ${url}`, client));
    },

    withLfsObjects: (request) => withLfsObjects(host, usage, request),
    withLock,
    usage,
  };
}

/** One fetch that brings what each of these callers needs. */
function combine(upstream: Upstream, all: Upstream[]): Upstream {
  const { ownRemote } = upstream;
  return {
    ...upstream,
    pullRefs: all.flatMap(({ pullRefs }) => pullRefs),
    needsDefaultBranch: all.some(({ needsDefaultBranch }) => needsDefaultBranch),
    ownRemote: ownRemote && { ...ownRemote, wanted: all.flatMap((other) => other.ownRemote?.wanted ?? []) },
  };
}
