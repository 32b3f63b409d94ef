import { join } from 'node:path';
import { milliseconds } from '../../contract/duration.ts';
import type { GcOptions } from '../../contract/operations.ts';
import type { Home } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import { createGit, type Repository } from '../git/git.ts';
import type { RecordStore } from '../records/store.ts';
import type { SnapshotStores } from '../snapshots/store.ts';
import { HEAD_REFS, SETUP_REFS, SNAPSHOT_REFS } from '../snapshots/store-repository.ts';
import { DEFAULT_GC_AGE } from './gc.ts';

interface DropDependencies {
  home: Home;
  /** The worker's host. */
  machine: Machine;
  /** Marks this worker's git processes. */
  marker: string;
  records: Pick<RecordStore, 'ids'>;
  snapshots: Pick<SnapshotStores, 'withLock'>;
}

/** Drops the old snapshots of launches that no longer exist, or that `removedIds` lists. Returns their refs. */
export async function dropSnapshots(
  { home, machine, marker, records, snapshots }: DropDependencies,
  { olderThan = DEFAULT_GC_AGE, dryRun }: GcOptions,
  removedIds: string[],
  signal: AbortSignal,
): Promise<string[]> {
  const git = createGit(machine, { defaultErrorCode: 'CLEANUP_FAILED', signal, marker });
  const cutoffSeconds = (Date.now() - milliseconds(olderThan)) / 1000;

  async function dropFrom(store: Repository): Promise<string[]> {
    const format = '--format=%(refname) %(committerdate:unix)';
    const listing = await store.run(['for-each-ref', format, SNAPSHOT_REFS, HEAD_REFS, SETUP_REFS]);
    const launches = new Set((await records.ids()).filter((id) => !removedIds.includes(id)));
    const orphans = listing
      .split('\n')
      .map((line) => line.split(' '))
      .filter(([ref = '']) => ref !== '' && !launches.has(ref.split('/')[3] ?? ''));
    // A snapshot keeps its parent commit alive, so the other refs can be deleted at any age.
    const refs = orphans.flatMap(([ref = '', time]) =>
      !ref.startsWith(SNAPSHOT_REFS) || Number(time) <= cutoffSeconds ? [ref] : [],
    );
    if (!dryRun && refs.length > 0) {
      await store.run(['update-ref', '--stdin'], { input: refs.map((ref) => `delete ${ref}\n`).join('') });
      // Recent objects are kept, because they may belong to a snapshot that is being taken right now.
      await store.run(['gc', '--quiet', '--prune=1.hour.ago']);
    }
    return refs.filter((ref) => ref.startsWith(SNAPSHOT_REFS));
  }

  const dropped: string[][] = [];
  for (const name of ((await machine.list(home.snapshotStores)) ?? []).filter((folder) => folder.endsWith('.git'))) {
    const path = join(home.snapshotStores, name);
    dropped.push(await snapshots.withLock(path, () => dropFrom(git.bare(path)), signal));
  }
  return dropped.flat();
}
