import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { ifPresent } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import { waitingFor } from '../../system/waits.ts';
import type { Metrics } from '../runtime/metrics.ts';
import { validMarkerOf } from './mirror.ts';
import type { MirrorCache } from './mirrors.ts';

export interface EvictionDependencies {
  mirrors: Pick<MirrorCache, 'usage' | 'withLock'>;
  machine: Machine;
  home: Home;
  metrics: Pick<Metrics, 'cacheBytes'>;
}

/** Removes the least recently used folders. Workspaces have their own copies or hard links, so only a folder in use has to stay. */
export async function evict(
  dependencies: EvictionDependencies,
  {
    maxBytes,
    signal,
    sizes = new Map<string, number>(),
  }: { maxBytes: number; signal: AbortSignal; sizes?: Map<string, number> },
) {
  const { mirrors, machine, home, metrics } = dependencies;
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
    if (total <= maxBytes) break;
    const remove = async () => {
      await machine.remove(validMarkerOf(path));
      await machine.remove(path);
      sizes.delete(path);
      total -= size;
    };
    const discardIfUnused = async () => usage.isInUse(path) || usage.discard(path, remove, { signal });
    if (!usage.isInUse(path)) await mirrors.withLock(path, discardIfUnused, waitingFor('a fetch', { signal }));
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
