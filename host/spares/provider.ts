import { needsRepoConfig, readRepoConfig } from '../checkout/repo-config.ts';
import { canReadSubmodules } from '../checkout/submodules.ts';
import type { Metrics } from '../runtime/metrics.ts';
import type { SnapshotStores } from '../snapshots/store.ts';
import {
  cloneWorkspace,
  completeClone,
  reclone,
  recloneAndCheckOut,
  recloneIfCorrupt,
  resolveAfterClone,
} from '../workspaces/clone.ts';
import type { WorkspaceProvider } from '../workspaces/provider.ts';
import type { SparePool } from './pool.ts';
import { switchSpare } from './switch.ts';
import { takeSpare } from './take.ts';

interface SpareProviderDependencies {
  cloneProvider: WorkspaceProvider;
  sparePool: SparePool;
  snapshots: Pick<SnapshotStores, 'open'>;
  metrics: Pick<Metrics, 'cacheLookup'>;
}

/** The built-in clone, which starts from a spare if one is ready, and from scratch if that spare proves unsuitable. */
export function createSpareProvider(dependencies: SpareProviderDependencies): WorkspaceProvider {
  const { cloneProvider, sparePool, snapshots, metrics } = dependencies;
  return {
    ...cloneProvider,

    async clone(run, attempt) {
      const { state } = run;
      await cloneWorkspace(run, attempt, async (base, mirror) => {
        // A launch takes at most one spare, and only for its first checkout.
        if (state.record.checkout || state.record.workspace?.spare) return false;
        const baseCommit = mirror.refs.get(`refs/heads/${base}`) ?? '';
        if (needsRepoConfig(state, baseCommit)) await readRepoConfig(run, run.git.bare(mirror.path), baseCommit);
        // A spare's files could be in the way of the work that a launch starts with.
        if (!state.request.warm || state.record.start?.work) return false;
        const isTaken = await takeSpare(sparePool, run, base);
        metrics.cacheLookup('spare', isTaken);
        return isTaken;
      });
      const { spare, spareHead } = state.record.workspace ?? {};
      if (spare !== undefined) run.report.add({ workspace: run.workspace });
      // A spare must not give a launch submodules that the launch could not fetch itself.
      if (spareHead !== undefined && state.request.submodules && !(await canReadSubmodules(run))) await reclone(run);
    },

    async checkOut(run, attempt) {
      const spareHead = run.state.record.workspace?.spareHead;
      if (spareHead === undefined) return cloneProvider.checkOut(run, attempt);
      const store = snapshots.open(run);
      await recloneIfCorrupt(run, store, attempt, async () => {
        // After an interrupted switch, the spare's files are in an unknown state.
        if (attempt.isRedone) return recloneAndCheckOut(run, store, attempt);
        await resolveAfterClone(run, store, attempt);
        if (!(await switchSpare(run, spareHead))) return recloneAndCheckOut(run, store, attempt);
        await completeClone(run, store, { hasSubmodules: true });
      });
    },
  };
}
