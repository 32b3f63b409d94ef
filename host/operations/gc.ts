import { milliseconds } from '../../contract/duration.ts';
import { messageOf } from '../../contract/failure.ts';
import type { Collected, GcOptions } from '../../contract/operations.ts';
import { shorten } from '../../contract/text.ts';
import { evict, type EvictionDependencies } from '../cache/evict.ts';
import type { Capacity } from '../lifecycle/capacity.ts';
import type { Waits } from '../runtime/waits.ts';
import type { SparePool } from '../spares/pool.ts';
import { collectLeftovers, type LeftoverDependencies } from './leftovers.ts';
import { DEFAULT_GC_AGE, findReasonToKeep, type KeepDependencies } from './reason-to-keep.ts';

type GcDependencies = LeftoverDependencies &
  KeepDependencies &
  EvictionDependencies & {
    sparePool: Pick<SparePool, 'cleanUp'>;
    capacity: Pick<Capacity, 'isShortOfDisk'>;
    waits: Pick<Waits, 'reporterFor'>;
  };

/** Limits the size of one gc workflow's history. */
export const MAX_LISTED_LAUNCHES = 500;

/**
 * Sorts this host's launches into those to remove and those to keep. It removes no launch itself, only the spares and
 * the remote leftovers, which no launch owns.
 */
export async function planGc(
  dependencies: GcDependencies,
  options: GcOptions,
  { signal, workflowRunId }: { signal: AbortSignal; workflowRunId: string },
): Promise<Collected> {
  const { olderThan = DEFAULT_GC_AGE, dryRun = false } = options;
  // The cache only saves time, and a host that is short of disk takes no launch.
  if (!dryRun && (await dependencies.capacity.isShortOfDisk())) await evict(dependencies, { maxBytes: 0, signal });
  const onWait = dependencies.waits.reporterFor(workflowRunId);
  const plan: Collected = {
    dryRun,
    removed: [],
    ...(await collectLeftovers(dependencies, dryRun, { signal, onWait })),
    spares: await dependencies.sparePool.cleanUp({ readyBy: Date.now() - milliseconds(olderThan), dryRun }),
    snapshots: [],
    hasMore: false,
  };
  for (const id of (await dependencies.records.ids()).sort()) {
    const reason = await findReasonToKeep(dependencies, id, options, { signal, workflowRunId }).catch(messageOf);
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
