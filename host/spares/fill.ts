import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import type { Warmed } from '../../contract/operations.ts';
import { branchOfBase } from '../../contract/refs.ts';
import type { LaunchRequest } from '../../contract/request.ts';
import { createKeyedMutex } from '../../system/keyed-mutex.ts';
import { waitingFor, type Waiter } from '../../system/waits.ts';
import type { RunState } from '../records/run-state.ts';
import { WorkerShutdownError, type Jobs } from '../runtime/jobs.ts';
import type { Log } from '../runtime/log.ts';
import { createSpare, type CreationDependencies } from './create.ts';
import { canUseSpares, isReady, spareKeyOf, type Spare } from './spare.ts';

/** Decides when spares are created, and which one is evicted for a new one. */
export interface SpareFiller {
  /** Creates spares for requests like this one, until `count` are ready or the pool is full. */
  fill: (like: LaunchRequest, options: FillOptions) => Promise<Warmed>;
  /** Starts creating spares for the next launch like this one, in the background. */
  refill: (launch: RunState) => void;
}

interface FillOptions extends Waiter {
  count: number;
  signal: AbortSignal;
  /** Whether a spare of another configuration may be evicted from a full pool. Default: true. */
  mayEvict?: boolean;
  /** Whether to do nothing if this configuration has failed recently. Default: false. */
  skipAfterFailure?: boolean;
}

interface FillDependencies extends CreationDependencies {
  hostName: string;
  capacity: { isLeaving: () => boolean; isShortOfDisk: () => Promise<boolean> };
  jobs: Pick<Jobs, 'join'>;
  log: Log;
}

/** Without this pause, a script that needs the launch's secrets would run and fail again after every launch. */
const PAUSE_AFTER_FAILURE_MS = 600_000;
const MAX_RECENT_KEYS = 1000;

export function createSpareFiller(dependencies: FillDependencies): SpareFiller {
  const { config, sparePool, hostName, capacity, jobs, log } = dependencies;
  const withLock = createKeyedMutex();
  const recentKeys = new Set<string>();

  /**
   * Whether another spare is wanted. If the pool is full, the oldest spare of another configuration is evicted for it.
   */
  async function reserveSlot(spares: Spare[], isMatch: (spare: Spare) => boolean, options: FillOptions) {
    const { count, mayEvict = true } = options;
    const { max } = config.spares;
    const ready = spares.filter(isReady);
    const isFull = ready.length >= max;
    const evicted = isFull && mayEvict ? ready.findLast((spare) => !isMatch(spare)) : undefined;
    if (ready.filter(isMatch).length >= Math.min(count, max) || (isFull && !evicted)) return false;
    if (await capacity.isShortOfDisk()) {
      throw new LaunchFailure('DISK_FULL', `${hostName} has less than its minFreeDisk of ${config.minFreeDisk}.`, {
        hint: 'Free some space. Spares are not created on a disk that running agents may need.',
      });
    }
    if (evicted) await sparePool.withdraw(evicted.id);
    return true;
  }

  async function fill(like: LaunchRequest, options: FillOptions): Promise<Warmed> {
    const { count, signal, skipAfterFailure = false } = options;
    // A spare gets only these fields: nothing that selects a pull request, and no secret.
    const { repo, base = like.defaultBranch, sparse, submodules, lfs, credentials } = like;
    const { warm, env, executor, network, timeouts } = like;
    const request = {
      ...{ repo, base, sparse, submodules, lfs, credentials },
      ...{ warm, env, executor, network, timeouts, agent: { command: ['true'] } },
    };
    const key = spareKeyOf(config, request);
    const isMatch = ({ spare, runs, checkout }: Spare) =>
      spare.key === key && (base === undefined ? !runs[0].request.base : checkout?.base.branch === branchOfBase(base));

    const createIfWanted = async () => {
      // This is checked under the lock, or the refills that queued behind a failed one would each fail too.
      const failedAt = sparePool.failures.get(key)?.at ?? 0;
      if (skipAfterFailure && Date.now() - failedAt < PAUSE_AFTER_FAILURE_MS) return false;
      const isWanted = await sparePool.withAvailable((spares) => reserveSlot(spares, isMatch, options), options);
      await sparePool.discardUnready();
      if (isWanted) await createSpare(dependencies, request, signal);
      return isWanted;
    };
    // The lock is released after each spare, and at most `count` are created. Otherwise a configuration whose spares
    // are taken as fast as they are created would starve the others.
    let made = 0;
    while (
      made < count &&
      (await withLock('fill', createIfWanted, waitingFor('another spare workspace to be made', options)))
    )
      made++;
    const ready = await sparePool.withAvailable((spares) => spares.filter(isReady).filter(isMatch).length, options);
    return { host: hostName, ready, made };
  }

  function refill({ id, runId, request, record }: RunState): void {
    if (!request.warm || !canUseSpares(config, request) || capacity.isLeaving()) return;
    const key = spareKeyOf(config, request);
    // A new configuration evicts nothing. It may never be used again, for example if a variable differs in each launch.
    const mayEvict = recentKeys.has(key) || record.workspace?.spare !== undefined;
    if (recentKeys.size >= MAX_RECENT_KEYS) recentKeys.clear();
    recentKeys.add(key);
    const options = { count: config.spares.count, mayEvict, skipAfterFailure: true };
    jobs
      .join(`spares ${runId}`, (signal) => fill(request, { ...options, signal }))
      .catch((error: unknown) => {
        if (error instanceof WorkerShutdownError) return;
        log('warn', `No spare could be made: ${messageOf(error)}`, { launch: id });
      });
  }

  return { fill, refill };
}
