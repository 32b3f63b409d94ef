import type { Home } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import { lfsObjectPath } from '../git/lfs.ts';
import { transferLfsFiles } from '../git/transfer.ts';
import type { Metrics } from '../runtime/metrics.ts';
import type { CacheUsage } from './usage.ts';

export interface LfsCacheDependencies {
  home: Home;
  /** The worker's host. */
  machine: Machine;
  metrics: Pick<Metrics, 'cacheLookup'>;
}

export interface LfsRequest {
  /** The remote, which must have just accepted a git fetch by the same caller. */
  url: string;
  /** The repository that needs the objects, on the worker's host. */
  gitDir: string;
  oids: string[];
  /** Fetches the objects that the repository still lacks. */
  fetch: () => Promise<unknown>;
  signal: AbortSignal;
}

/** Copies the cached LFS objects of a remote into a repository, fetches the rest, and adds those to the cache. */
export async function withLfsObjects(
  { home, machine, metrics }: LfsCacheDependencies,
  usage: CacheUsage,
  { url, gitDir, oids, fetch, signal }: LfsRequest,
): Promise<void> {
  const path = home.lfsCache(url);
  const cache = { machine, gitDir: path };
  const repository = { machine, gitDir };
  const copyFromCache = async () => {
    for (const oid of oids) {
      // A damaged object is a cache miss.
      await transferLfsFiles(cache, repository, [oid]).catch(() => machine.remove(lfsObjectPath(path, oid)));
      metrics.cacheLookup('lfs', (await machine.kindOf(lfsObjectPath(gitDir, oid))) !== undefined);
      signal.throwIfAborted();
    }
  };
  await usage.read(path, copyFromCache, { signal });
  await fetch();
  // The launch has its objects by now, so a full disk here does not fail it.
  await usage.read(path, () => transferLfsFiles(repository, cache, oids).catch(() => undefined), { signal });
  usage.events.emit('used', path);
}
