import { join } from 'node:path';
import { milliseconds } from '../../contract/duration.ts';
import { messageOf } from '../../contract/failure.ts';
import type { Collected, GcOptions } from '../../contract/operations.ts';
import { shorten } from '../../contract/text.ts';
import { createGit } from '../git/git.ts';
import type { Host } from '../host.ts';
import { lastRun, takenTrees } from '../records/record.ts';
import { collectLeftovers } from './leftovers.ts';
import { HEAD_REFS, SNAPSHOT_REFS } from '../snapshots/store.ts';
import { tidySpares } from '../spares/pool.ts';
import { openEndedRun } from './claim.ts';
import { objectionToRemoval } from './remove.ts';

/** Keeps one gc's history small. */
const MOST = 500;
const DEFAULT_AGE = '7d';

/** Sorts this host's launches into those that can go and those that stay. It removes only what no launch owns. */
export async function planGc(
  host: Host,
  { olderThan = DEFAULT_AGE, dryRun = false, snapshots = false }: GcOptions,
  signal: AbortSignal,
): Promise<Collected> {
  const plan: Collected = {
    dryRun,
    removed: [],
    ...(await collectLeftovers(host, dryRun)),
    spares: await tidySpares(host, { madeBy: Date.now() - milliseconds(olderThan), dryRun }),
    snapshots: [],
    hasMore: false,
  };
  const reasonToKeep = async (id: string) => {
    const record = await host.records.read(id);
    if (!record) return undefined;
    const { end } = lastRun(record);
    if (!end) return 'It is running.';
    if (Date.now() - end.at < milliseconds(olderThan)) return `It ended less than ${olderThan} ago.`;
    const run = openEndedRun(host, record, signal, 'CLEANUP_FAILED');
    const problem = await objectionToRemoval(run);
    if (problem !== undefined) return `Its workspace ${problem}.`;
    const { snapshot, workspace } = record;
    const isTaken = !snapshot?.fileCount || takenTrees(record).includes(snapshot.tree);
    const isOnlyCopy = !isTaken && (workspace?.state === 'removed' || !(await run.machine.kindOf(run.workspace)));
    return isOnlyCopy && !snapshots ? 'Its snapshot was not applied, and is all that is left of its work.' : undefined;
  };
  for (const id of (await host.records.ids()).sort()) {
    const reason = await reasonToKeep(id).catch(messageOf);
    signal.throwIfAborted();
    if (reason === undefined) plan.removed.push(id);
    else plan.kept.push({ id, reason: shorten(reason, 300) });
    if (plan.removed.length > MOST) break;
  }
  const hasMore = plan.removed.length > MOST || plan.kept.length > MOST;
  return { ...plan, removed: plan.removed.slice(0, MOST), kept: plan.kept.slice(0, MOST), hasMore };
}

/** Drops the old snapshots of launches that are gone, or in `going`. Returns their refs. */
export async function dropSnapshots(
  host: Host,
  options: GcOptions,
  going: string[],
  signal: AbortSignal,
): Promise<string[]> {
  const { machine, home, marker } = host;
  const git = createGit(machine, { failsAs: 'CLEANUP_FAILED', signal, marker });
  const cutoff = (Date.now() - milliseconds(options.olderThan ?? DEFAULT_AGE)) / 1000;
  const dropped: string[] = [];
  for (const name of ((await machine.list(home.snapshotStores)) ?? []).filter((folder) => folder.endsWith('.git'))) {
    const path = join(home.snapshotStores, name);
    const store = git.bare(path);
    const drop = async () => {
      const listing = await store.run([
        'for-each-ref',
        '--format=%(refname) %(committerdate:unix)',
        SNAPSHOT_REFS,
        HEAD_REFS,
      ]);
      const present = new Set((await host.records.ids()).filter((id) => !going.includes(id)));
      const orphans = listing
        .split('\n')
        .map((line) => line.split(' '))
        .filter(([ref = '']) => ref !== '' && !present.has(ref.split('/')[3] ?? ''));
      // A snapshot holds on to its own head, so the head's ref can go at any age.
      const refs = orphans.flatMap(([ref = '', time]) =>
        ref.startsWith(HEAD_REFS) || Number(time) <= cutoff ? [ref] : [],
      );
      dropped.push(...refs.filter((ref) => ref.startsWith(SNAPSHOT_REFS)));
      if (options.dryRun || refs.length === 0) return;
      await store.run(['update-ref', '--stdin'], { input: refs.map((ref) => `delete ${ref}\n`).join('') });
      // The hour spares the objects of a snapshot that is being taken right now.
      await store.run(['gc', '--quiet', '--prune=1.hour.ago']);
    };
    await host.repositories(path, drop, signal);
  }
  return dropped;
}
