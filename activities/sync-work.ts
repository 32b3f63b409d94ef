import type { Step } from '../host/lifecycle/perform.ts';
import { syncWork as sync, type SyncDependencies } from '../host/sync/sync.ts';

/** Fetches the selection or the base again, and merges the work with it. */
export const syncWork = (dependencies: SyncDependencies): Step => ({
  name: 'syncWork',
  defaultErrorCode: 'SYNC_FAILED',
  work: (run, { startedAt }) => sync(dependencies, run, startedAt),
});
