import { canReadSubmodules } from '../checkout/submodules.ts';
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
import { switchSpare } from './switch.ts';
import { takeSpare, takeSpareMachine, type TakeDependencies } from './take.ts';

interface SpareProviderDependencies extends TakeDependencies {
  cloneProvider: WorkspaceProvider;
  snapshots: Pick<SnapshotStores, 'open'>;
}

/** The built-in clone, which starts from a spare if one is ready, and from scratch if that spare proves unsuitable. */
export function createSpareProvider(dependencies: SpareProviderDependencies): WorkspaceProvider {
  const { cloneProvider, snapshots } = dependencies;
  return {
    ...cloneProvider,
    chooseMachine: (run) => takeSpareMachine(dependencies, run),

    async clone(run, attempt) {
      const { state } = run;
      await cloneWorkspace(run, attempt, (base, mirror) => takeSpare(dependencies, run, base, mirror));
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
