import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createGit } from '../git/git.ts';
import { soundMark } from './mirrors.ts';
import { listPackFiles, packsOf } from '../git/objects.ts';
import type { Host } from '../host.ts';

/** Each fetch that brings something adds a pack, which every later launch copies and searches. */
const MOST_PACKS = 12;
/** A mirror that is never unread for that long is repacked after a later use. */
const [SWAP_TRIES, SWAP_PAUSE_MS] = [100, 100];

/**
 * Joins a mirror's small packs into one, while launches go on using it. The largest stays as it is until the rest come
 * to half of it, so that a remote machine which has it is not sent it again.
 */
export async function repack(host: Host, path: string, signal: AbortSignal): Promise<void> {
  const { cache, machine, marker } = host;
  const mirror = createGit(machine, { failsAs: 'CLEANUP_FAILED', signal, marker }).bare(path);
  const staging = join(path, 'objects', 'tmp_repack');

  const write = async () => {
    const packs = await choosePacks(host, path);
    if (packs.length === 0) return undefined;
    await machine.remove(staging);
    await machine.makeFolder(staging);
    const args = ['pack-objects', '--quiet', '--stdin-packs', '--delta-base-offset', '--threads=1'];
    const hash = await mirror.run([...args, join(staging, 'pack')], { input: `${packs.join('\n')}\n` });
    return { packs, joined: `pack-${hash}.pack`, generation: cache.generationOf(path) };
  };
  const written = await cache.read(path, write, signal);
  if (!written) return;

  const swap = async () => {
    if (written.generation !== cache.generationOf(path) || !(await machine.kindOf(soundMark(path)))) return;
    const withEnding = (pack: string, ending: string) => pack.replace(/pack$/, ending);
    // Git takes a pack for whole once it has an index, so that comes last and goes first.
    for (const name of [written.joined, withEnding(written.joined, 'idx')])
      await machine.move(join(staging, name), join(packsOf(path), name));
    for (const pack of written.packs.filter((name) => name !== written.joined)) {
      for (const ending of ['idx', 'pack', 'rev']) await machine.remove(join(packsOf(path), withEnding(pack, ending)));
    }
    await machine.remove(soundMark(path));
    await mirror.run(['pack-refs', '--all']);
    await machine.write(soundMark(path), '');
  };
  // Waiting inside the turn for a slow reader would hold up every launch behind it.
  const swapIfUnread = async () => !cache.isRead(path) && cache.alone(path, swap).then(() => true);
  for (let tries = 0; tries < SWAP_TRIES && !(await host.repositories(path, swapIfUnread, signal)); tries++)
    await sleep(SWAP_PAUSE_MS, undefined, { signal });
  await machine.remove(staging);
}

async function choosePacks({ machine }: Host, path: string): Promise<string[]> {
  const names = (await listPackFiles(machine, path)).filter((name) => name.endsWith('.pack'));
  if (names.length <= MOST_PACKS) return [];
  const sized = await Promise.all(
    names.map(async (name) => ({ name, size: (await stat(join(packsOf(path), name))).size })),
  );
  const [largest, ...rest] = sized.sort((a, b) => b.size - a.size);
  const isLargestKept = rest.reduce((sum, { size }) => sum + size, 0) * 2 < (largest?.size ?? 0);
  return (isLargestKept ? rest : sized).map(({ name }) => name);
}
