import { milliseconds } from '../../contract/duration.ts';
import { messageOf } from '../../contract/failure.ts';
import type { Collected, GcOptions } from '../../contract/operations.ts';
import { shorten } from '../../contract/text.ts';
import type { OpenRun } from '../context/run-context.ts';
import { deliveredTrees, lastRun } from '../records/record.ts';
import type { SparePool } from '../spares/pool.ts';
import { collectLeftovers, type LeftoverDependencies } from './leftovers.ts';
import { findRemovalBlocker, type BlockerDependencies } from './removal-blocker.ts';
import { openEndedRun } from './shared/launch-lock.ts';

interface GcDependencies extends LeftoverDependencies, BlockerDependencies {
  openRun: OpenRun;
  sparePool: Pick<SparePool, 'cleanUp'>;
}

/** Limits the size of one gc workflow's history. */
const MAX_LISTED_LAUNCHES = 500;
export const DEFAULT_GC_AGE = '7d';

/**
 * Sorts this host's launches into those to remove and those to keep. It removes no launch itself, only the spares and
 * the remote leftovers, which no launch owns.
 */
export async function planGc(
  dependencies: GcDependencies,
  options: GcOptions,
  signal: AbortSignal,
): Promise<Collected> {
  const { olderThan = DEFAULT_GC_AGE, dryRun = false } = options;
  const plan: Collected = {
    dryRun,
    removed: [],
    ...(await collectLeftovers(dependencies, dryRun)),
    spares: await dependencies.sparePool.cleanUp({ readyBy: Date.now() - milliseconds(olderThan), dryRun }),
    snapshots: [],
    hasMore: false,
  };
  for (const id of (await dependencies.records.ids()).sort()) {
    const reason = await findReasonToKeep(dependencies, id, options, signal).catch(messageOf);
    signal.throwIfAborted();
    if (reason === undefined) plan.removed.push(id);
    else plan.kept.push({ id, reason: shorten(reason, 300) });
    if (plan.removed.length > MAX_LISTED_LAUNCHES) break;
  }
  return {
    ...plan,
    removed: plan.removed.slice(0, MAX_LISTED_LAUNCHES),
    kept: plan.kept.slice(0, MAX_LISTED_LAUNCHES),
    hasMore: Math.max(plan.removed.length, plan.kept.length) > MAX_LISTED_LAUNCHES,
  };
}

async function findReasonToKeep(dependencies: GcDependencies, id: string, options: GcOptions, signal: AbortSignal) {
  const { olderThan = DEFAULT_GC_AGE, snapshots: dropsSnapshots = false } = options;
  const record = await dependencies.records.read(id);
  if (!record) return undefined;
  const { end } = lastRun(record);
  if (!end) return 'It is running.';
  if (Date.now() - end.at < milliseconds(olderThan)) return `It ended less than ${olderThan} ago.`;
  const run = openEndedRun(dependencies.openRun, record, { signal, defaultErrorCode: 'CLEANUP_FAILED' });
  const blocker = await findRemovalBlocker(dependencies, run);
  if (blocker !== undefined) return `Its workspace ${blocker}.`;
  const { snapshot, workspace } = record;
  const isDelivered = !snapshot?.fileCount || deliveredTrees(record).includes(snapshot.tree);
  const isOnlyCopy = !isDelivered && (workspace?.state === 'removed' || !(await run.machine.kindOf(run.workspace)));
  return isOnlyCopy && !dropsSnapshots
    ? 'Its snapshot was not applied, and is all that is left of its work.'
    : undefined;
}
