import { lstat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { milliseconds } from '../../contract/duration.ts';
import { messageOf } from '../../contract/failure.ts';
import type { Collected, GcOptions } from '../../contract/operations.ts';
import { shorten } from '../../contract/text.ts';
import type { Home } from '../../system/home.ts';
import { launchName } from '../../system/launch-name.ts';
import type { Machine } from '../../system/machine.ts';
import { waitingFor } from '../../system/waits.ts';
import { createGit, type GitTools } from '../git/git.ts';
import { releaseUnsharedPacks } from '../git/link-packs.ts';
import type { RecordStore } from '../records/store.ts';
import { pruneLfsFiles } from '../snapshots/prune-lfs.ts';
import { DAMAGED_FOLDER, UNRECOVERED_FOLDER } from '../snapshots/repair.ts';
import type { SnapshotStores } from '../snapshots/store.ts';
import { DELIVERY_REFS, HEAD_REFS, launchNameIn, SETUP_REFS, SNAPSHOT_REFS } from '../snapshots/store-repository.ts';
import { DEFAULT_GC_AGE } from './reason-to-keep.ts';

interface DropDependencies {
  home: Home;
  /** The worker's host. */
  machine: Machine;
  /** Marks this worker's git processes. */
  marker: string;
  records: Pick<RecordStore, 'ids' | 'read'>;
  snapshots: Pick<SnapshotStores, 'withLock' | 'inUseSince'>;
}

/**
 * Drops the old snapshots of launches that no longer exist, or that `removedIds` lists, and frees their space. Returns
 * their refs, and the stores that could not be cleaned, which hold up no other.
 */
export async function dropSnapshots(
  dependencies: DropDependencies,
  { olderThan = DEFAULT_GC_AGE, dryRun }: GcOptions,
  removedIds: string[],
  signal: AbortSignal,
): Promise<{ refs: string[]; kept: Collected['kept'] }> {
  const { home, machine, marker, records, snapshots } = dependencies;
  const git = createGit(machine, { defaultErrorCode: 'CLEANUP_FAILED', signal, marker });
  const startedAt = Date.now();
  const cutoff = startedAt - milliseconds(olderThan);

  const dropped: string[][] = [];
  const kept: Collected['kept'] = [];

  async function dropFrom(path: string): Promise<void> {
    const store = git.bare(path);
    const format = '--format=%(refname) %(committerdate:unix)';
    const listing = await store.run(['for-each-ref', format, SNAPSHOT_REFS, HEAD_REFS, SETUP_REFS, DELIVERY_REFS]);
    const launches = new Set((await records.ids()).filter((id) => !dryRun || !removedIds.includes(id)).map(launchName));
    const orphans = listing
      .split('\n')
      .map((line) => line.split(' '))
      .filter(([ref = '']) => ref !== '' && !launches.has(launchNameIn(ref)));
    // A snapshot keeps its parent commit alive, so the other refs can be deleted at any age.
    const refs = orphans.flatMap(([ref = '', time]) =>
      !ref.startsWith(SNAPSHOT_REFS) || Number(time) * 1000 <= cutoff ? [ref] : [],
    );
    if (!dryRun) await store.run(['update-ref', '--stdin'], { input: refs.map((ref) => `delete ${ref}\n`).join('') });
    dropped.push(refs.filter((ref) => ref.startsWith(SNAPSHOT_REFS)));
    if (dryRun) return;
    await removeOldDamage(machine, path, cutoff);
    await freeSpace(dependencies, { git, machine }, path, { startedAt, signal });
  }

  for (const name of ((await machine.list(home.snapshotStores)) ?? []).filter((folder) => folder.endsWith('.git'))) {
    const path = join(home.snapshotStores, name);
    try {
      await snapshots.withLock(path, () => dropFrom(path), waitingFor('the snapshot store', { signal }));
    } catch (error) {
      signal.throwIfAborted();
      kept.push({
        id: `snapshots/${name}`,
        reason: shorten(`The store could not be cleaned: ${messageOf(error)}`, 300),
      });
    }
  }
  return { refs: dropped.flat(), kept };
}

/** Deletes what no ref reaches, except what a snapshot or a delivery that is in progress may have written. */
async function freeSpace(
  dependencies: DropDependencies,
  tools: GitTools,
  path: string,
  { startedAt, signal }: { startedAt: number; signal: AbortSignal },
): Promise<void> {
  // Git compares file times in whole seconds. Work that begins after this pause writes in a later second.
  const startSecond = Math.floor(startedAt / 1000);
  await sleep(Math.max(0, (startSecond + 1) * 1000 + 50 - Date.now()), undefined, { signal });
  const second = Math.min(startSecond, Math.floor(dependencies.snapshots.inUseSince(path) / 1000) - 1);
  const expiry = new Date(second * 1000).toISOString();
  const store = tools.git.bare(path);
  // These two come first because they need no free space, while a repack needs room for its new pack.
  await store.run(['prune', `--expire=${expiry}`]);
  await pruneLfsFiles(dependencies, tools, path, (second + 1) * 1000);
  await releaseUnsharedPacks(path);
  await store.run(['repack', '--quiet', '-A', '-d', '-l', '--no-write-bitmap-index', `--unpack-unreachable=${expiry}`]);
  await store.run(['prune', `--expire=${expiry}`]);
}

async function removeOldDamage(machine: Machine, path: string, cutoff: number): Promise<void> {
  for (const name of (await machine.list(join(path, DAMAGED_FOLDER))) ?? []) {
    const folder = join(path, DAMAGED_FOLDER, name);
    if (name !== UNRECOVERED_FOLDER && (await lstat(folder)).mtimeMs <= cutoff) await machine.remove(folder);
  }
}
