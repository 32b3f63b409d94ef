import { lstat, readdir, utimes } from 'node:fs/promises';
import { join } from 'node:path';
import type { Config } from '../../contract/config.ts';
import { messageOf } from '../../contract/failure.ts';
import { bytes } from '../../contract/size.ts';
import { ifPresent } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import { WorkerShutdownError, type Jobs } from '../runtime/jobs.ts';
import type { Log } from '../runtime/log.ts';
import type { Metrics } from '../runtime/metrics.ts';
import { validMarkerOf } from './mirror.ts';
import { repack, type RepackDependencies } from './repack.ts';

interface EvictionDependencies extends Pick<RepackDependencies, 'mirrors' | 'machine'> {
  home: Home;
  config: Pick<Config, 'cache'>;
  metrics: Pick<Metrics, 'cacheBytes'>;
}

type UpkeepDependencies = EvictionDependencies & RepackDependencies & { jobs: Jobs; log: Log };

/** Long enough for the launch that used the cache to have started its agent. */
const DELAY_MS = 2000;

/**
 * Repacks the mirrors that launches use, and keeps the cache within its size limit, in the background. Returns a
 * function that stops this.
 */
export function startCacheUpkeep(dependencies: UpkeepDependencies): () => void {
  const { mirrors, jobs, log } = dependencies;
  const used = new Set<string>();
  const sizes = new Map<string, number>();
  let timer: NodeJS.Timeout | undefined;

  async function repackAndEvict(signal: AbortSignal): Promise<void> {
    for (const path of [...used]) {
      used.delete(path);
      sizes.delete(path);
      await repack(dependencies, path, signal).catch((error: unknown) => {
        signal.throwIfAborted();
        log('warn', `${path} could not be repacked: ${messageOf(error)}`);
      });
    }
    await evict(dependencies, sizes, signal);
  }

  function schedule(): void {
    timer ??= setTimeout(() => {
      void jobs
        .join('cache', repackAndEvict)
        .catch((error: unknown) => {
          if (!(error instanceof WorkerShutdownError)) log('warn', `The cache clean-up failed: ${messageOf(error)}`);
        })
        .finally(() => {
          timer = undefined;
          if (used.size > 0) schedule();
        });
    }, DELAY_MS).unref();
  }

  mirrors.usage.events.on('used', (path) => {
    used.add(path);
    // The folder's modification time records its last use, so that the order of eviction survives a restart.
    void utimes(path, new Date(), new Date()).catch(() => undefined);
    schedule();
  });
  schedule();
  return () => {
    used.clear();
    clearTimeout(timer);
  };
}

/** Removes the least recently used folders. Workspaces have their own copies, so only a folder in use has to stay. */
async function evict(dependencies: EvictionDependencies, sizes: Map<string, number>, signal: AbortSignal) {
  const { mirrors, machine, home, config, metrics } = dependencies;
  const { usage } = mirrors;
  const entries = [];
  for (const name of (await machine.list(home.cache)) ?? []) {
    const path = join(home.cache, name);
    const usedAt = (await ifPresent(lstat(path)))?.mtimeMs ?? 0;
    const size = sizes.get(path) ?? (await sizeOf(path));
    sizes.set(path, size);
    entries.push({ path, size, usedAt });
  }
  let total = entries.reduce((sum, { size }) => sum + size, 0);
  for (const { path, size } of entries.sort((a, b) => a.usedAt - b.usedAt)) {
    if (total <= bytes(config.cache.maxSize)) break;
    const remove = async () => {
      await machine.remove(validMarkerOf(path));
      await machine.remove(path);
      sizes.delete(path);
      total -= size;
    };
    const discardIfUnused = async () => usage.isInUse(path) || usage.discard(path, remove);
    if (!usage.isInUse(path)) await mirrors.withLock(path, discardIfUnused, signal);
  }
  metrics.cacheBytes.set(total);
}

async function sizeOf(path: string): Promise<number> {
  const stats = await ifPresent(lstat(path));
  if (!stats?.isDirectory()) return stats?.size ?? 0;
  let size = 0;
  for (const name of (await ifPresent(readdir(path))) ?? []) size += await sizeOf(join(path, name));
  return size;
}
