import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Machine } from '../../system/machine.ts';
import { waitingFor } from '../../system/waits.ts';
import { createGit } from '../git/git.ts';
import { listPackFiles, packFolderOf } from '../git/objects.ts';
import { validMarkerOf } from './mirror.ts';
import type { MirrorCache } from './mirrors.ts';

export interface RepackDependencies {
  mirrors: Pick<MirrorCache, 'usage' | 'withLock'>;
  machine: Machine;
  /** Marks this worker's git processes. */
  marker: string;
}

/** Each fetch that brings something adds a pack, which every later launch has to copy and search. */
const MAX_PACKS = 12;
/** If a mirror has readers for all of these attempts, it is repacked after a later use instead. */
const [SWAP_ATTEMPTS, SWAP_PAUSE_MS] = [100, 100];

/**
 * Merges a mirror's small packs into one, while launches keep using the mirror. The largest pack stays as it is until
 * the others add up to half of its size, so that it is not sent again to the remote machines that have it.
 */
export async function repack({ mirrors, machine, marker }: RepackDependencies, path: string, signal: AbortSignal) {
  const { usage } = mirrors;
  const mirror = createGit(machine, { defaultErrorCode: 'CLEANUP_FAILED', signal, marker }).bare(path);
  const staging = join(path, 'objects', 'tmp_repack');

  const write = async () => {
    const packs = await choosePacks(machine, path);
    if (packs.length === 0) return undefined;
    await machine.remove(staging);
    await machine.makeFolder(staging);
    const args = ['pack-objects', '--quiet', '--stdin-packs', '--delta-base-offset', '--threads=1'];
    const hash = await mirror.run([...args, join(staging, 'pack')], { input: `${packs.join('\n')}\n` });
    return { packs, merged: `pack-${hash}.pack`, generation: usage.generationOf(path) };
  };
  const written = await usage.read(path, write, { signal });
  if (!written) return;

  const swap = async () => {
    if (written.generation !== usage.generationOf(path) || !(await machine.kindOf(validMarkerOf(path)))) return;
    const withExtension = (pack: string, extension: string) => pack.replace(/pack$/, extension);
    // Git treats a pack as complete once its index exists. So an index is added last, and removed first.
    for (const name of [written.merged, withExtension(written.merged, 'idx')])
      await machine.move(join(staging, name), join(packFolderOf(path), name));
    for (const pack of written.packs.filter((name) => name !== written.merged)) {
      for (const extension of ['idx', 'pack', 'rev'])
        await machine.remove(join(packFolderOf(path), withExtension(pack, extension)));
    }
    await machine.remove(validMarkerOf(path));
    await mirror.run(['pack-refs', '--all']);
    await machine.write(validMarkerOf(path), '');
  };
  // Waiting for a slow reader while holding the lock would block every other launch's fetch.
  const swapIfIdle = async () => !usage.hasReaders(path) && usage.exclusively(path, swap, { signal }).then(() => true);
  const wait = waitingFor('a fetch', { signal });
  for (let attempt = 0; attempt < SWAP_ATTEMPTS && !(await mirrors.withLock(path, swapIfIdle, wait)); attempt++)
    await sleep(SWAP_PAUSE_MS, undefined, { signal });
  await machine.remove(staging);
}

async function choosePacks(machine: Machine, path: string): Promise<string[]> {
  const names = (await listPackFiles(machine, path)).filter((name) => name.endsWith('.pack'));
  if (names.length <= MAX_PACKS) return [];
  const packs = await Promise.all(
    names.map(async (name) => ({ name, size: (await stat(join(packFolderOf(path), name))).size })),
  );
  const [largest, ...rest] = packs.sort((a, b) => b.size - a.size);
  const isLargestKept = rest.reduce((sum, { size }) => sum + size, 0) * 2 < (largest?.size ?? 0);
  return (isLargestKept ? rest : packs).map(({ name }) => name);
}
