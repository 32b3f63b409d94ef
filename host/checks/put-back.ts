import { firstFew } from '../../contract/text.ts';
import type { RunContext } from '../context/run-context.ts';
import { diffTrees } from '../git/diff.ts';
import { editTree } from '../git/edit-tree.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { alternatesEnvironment } from '../git/objects.ts';
import { displayPath } from '../git/paths.ts';
import { withIndexCopy } from '../snapshots/baseline.ts';
import { captureTree } from '../snapshots/capture.ts';
import { guardCapture } from '../snapshots/guard.ts';
import type { SnapshotStore, SnapshotStores } from '../snapshots/store.ts';
import { withTemporaryStore } from '../snapshots/temporary-store.ts';

/** One round for the ignore rules, one for the files, and one for those that only the old rules show. */
const MAX_ROUNDS = 3;
const IGNORE_FILE = /(?:^|\/)\.gitignore$/;

/** Makes the workspace's files equal to `tested` again, after a check. Ignored files and git's own state stay. */
export function putBack(snapshots: Pick<SnapshotStores, 'open'>, context: RunContext, tested: string): Promise<void> {
  return withTemporaryStore(snapshots, context, (stores) =>
    guardCapture(stores, context, async (run, store) => {
      for (let round = 0; ; round++) {
        const { tree } = await captureTree(run, store);
        if (tree === tested) return;
        const changes = await diffTrees(store.staging.repository, tree, tested);
        if (round === MAX_ROUNDS) {
          const paths = firstFew(changes.map(({ path }) => displayPath(path)));
          run.report.warn(
            `These paths could not be put back after the check: ${paths}. The snapshot has what was checked.`,
          );
          return;
        }
        // If the check has changed the ignore rules, the files that they hid, such as dependencies, must not be deleted.
        const rules = round === 0 ? changes.filter(({ path }) => IGNORE_FILE.test(path)) : [];
        await writeChanges(run, store, tree, rules.length > 0 ? await editTree(store.staging, tree, rules) : tested);
      }
    }),
  );
}

async function writeChanges(run: RunContext, store: SnapshotStore, from: string, to: string): Promise<void> {
  const common = (await gitFoldersOf(run.machine, run.workspace))?.common;
  // The LFS files that the agent did not change are only in the workspace's repository.
  const options = { env: alternatesEnvironment(common ? [common] : []), config: { 'lfs.skipdownloaderrors': 'true' } };
  await withIndexCopy(run, store, undefined, async (repository) => {
    await repository.run(['read-tree', from]);
    await repository.run(['read-tree', '--reset', '-u', from, to], options);
  });
}
