import { join } from 'node:path';
import type { GitTools } from '../git/git.ts';
import { initWithAlternates } from '../git/isolated-checkout.ts';
import { addShallowCommits, readShallowCommits } from '../git/shallow.ts';
import { checkoutOf } from '../records/run-state.ts';
import type { SnapshotStore, SnapshotStores, StoreContext } from './store.ts';

/** The git directories of a layered store, in its folder on the worker's host. */
export function layeredRepositories(folder: string) {
  return { onHost: join(folder, 'store'), history: join(folder, 'history') };
}

/**
 * A store that reads the real one, and writes to folders of its own: one on the worker's host, and for a remote workspace
 * one on its machine. Deleting those folders undoes all that was written.
 */
export function openLayeredStore(
  real: Pick<SnapshotStores, 'open'>,
  run: StoreContext,
  folders: { onHost: string; onMachine: string },
): SnapshotStore {
  const paths = { ...layeredRepositories(folders.onHost), staging: join(folders.onMachine, 'store') };
  const [lasting, layered] = [real.open(run), real.open(run, paths)];
  const layerOver = async (tools: GitTools, below: string, gitDir: string) => {
    // The alternates file is written last, so a repository that was left half made is made again.
    if (await tools.machine.kindOf(join(gitDir, 'objects/info/alternates'))) return;
    await tools.machine.remove(gitDir);
    await initWithAlternates(tools, gitDir, [below], checkoutOf(run.state).head);
    await addShallowCommits(tools.machine, gitDir, await readShallowCommits(tools.machine, below));
  };
  return {
    ...layered,
    repair: lasting.repair,
    async saveHead() {
      await lasting.saveHead();
      await layerOver(run.onHost, lasting.onHost.gitDir, layered.onHost.gitDir);
      await layerOver(run, lasting.staging.gitDir, layered.staging.gitDir);
    },
  };
}
