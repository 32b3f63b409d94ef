import { utimes } from 'node:fs/promises';
import type { Config } from '../../contract/config.ts';
import { messageOf } from '../../contract/failure.ts';
import { bytes } from '../../contract/size.ts';
import { WorkerShutdownError, type Jobs } from '../runtime/jobs.ts';
import type { Log } from '../runtime/log.ts';
import { evict, type EvictionDependencies } from './evict.ts';
import { repack, type RepackDependencies } from './repack.ts';

type UpkeepDependencies = EvictionDependencies &
  RepackDependencies & { config: Pick<Config, 'cache'>; jobs: Jobs; log: Log };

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
    await evict(dependencies, { maxBytes: bytes(dependencies.config.cache.maxSize), sizes, signal });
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
