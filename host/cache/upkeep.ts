import { lstat, readdir, utimes } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../../contract/failure.ts';
import { bytes } from '../../contract/size.ts';
import { ifPresent } from '../../system/files.ts';
import { soundMark } from './mirrors.ts';
import type { Host } from '../host.ts';
import { Abandoned } from '../runtime/jobs.ts';
import { repack } from './repack.ts';

/** Long enough for the launch that used the cache to have its agent running. */
const DELAY_MS = 2000;

/** Repacks what launches have used, and holds the cache to its limit. No launch waits for any of it. */
export function keepCache(host: Host): () => void {
  const used = new Set<string>();
  const sizes = new Map<string, number>();
  let timer: NodeJS.Timeout | undefined;

  async function tend(signal: AbortSignal): Promise<void> {
    for (const path of [...used]) {
      used.delete(path);
      sizes.delete(path);
      await repack(host, path, signal).catch((error: unknown) => {
        signal.throwIfAborted();
        host.log('warn', `${path} could not be repacked: ${messageOf(error)}`);
      });
    }
    await evict(host, sizes, signal);
  }

  function schedule(): void {
    timer ??= setTimeout(() => {
      void host.jobs
        .join('cache', tend)
        .catch((error: unknown) => {
          if (!(error instanceof Abandoned)) host.log('warn', `The cache could not be tidied: ${messageOf(error)}`);
        })
        .finally(() => {
          timer = undefined;
          if (used.size > 0) schedule();
        });
    }, DELAY_MS).unref();
  }

  host.cache.events.on('used', (path) => {
    used.add(path);
    // The folder's time is when it was last used, which a restart must not forget.
    void utimes(path, new Date(), new Date()).catch(() => undefined);
    schedule();
  });
  schedule();
  return () => {
    used.clear();
    clearTimeout(timer);
  };
}

/** A workspace has copies of what it took, so only a folder that is being read right now has to stay. */
async function evict(host: Host, sizes: Map<string, number>, signal: AbortSignal): Promise<void> {
  const { cache, machine, home } = host;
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
    if (total <= bytes(host.config.cache.maxSize)) break;
    const remove = async () => {
      await machine.remove(soundMark(path));
      await machine.remove(path);
      sizes.delete(path);
      total -= size;
    };
    const discard = async () => cache.isInUse(path) || cache.discard(path, remove);
    if (!cache.isInUse(path)) await host.repositories(path, discard, signal);
  }
  host.metrics.cacheBytes.set(total);
}

async function sizeOf(path: string): Promise<number> {
  const stats = await ifPresent(lstat(path));
  if (!stats?.isDirectory()) return stats?.size ?? 0;
  let size = 0;
  for (const name of (await ifPresent(readdir(path))) ?? []) size += await sizeOf(join(path, name));
  return size;
}
