import { checkOutLfs } from '../git/lfs.ts';
import { checkOutSubmodules } from './submodules.ts';
import { isRemade, type Run } from '../context/run-context.ts';
import { saveBaseline } from '../snapshots/baseline.ts';
import { restoreSnapshot } from '../snapshots/restore.ts';

interface Sharing {
  /** Whether the repository's configuration is Slipway's to write. */
  ownsConfig: boolean;
  /** Wraps the work that writes to what other launches share. */
  inTurn?: <T>(work: () => Promise<T>) => Promise<T>;
  /** They are in place, from a spare. */
  hasSubmodules?: boolean;
}

/** What follows the checkout of a commit on every executor: submodules, LFS files, and the work of an earlier run. */
export async function fillWorkspace(run: Run, sharing: Sharing): Promise<void> {
  const { ownsConfig, hasSubmodules, inTurn = <T>(work: () => Promise<T>) => work() } = sharing;
  const { request, workspace, record } = run;
  const submodules = request.submodules && !hasSubmodules ? await inTurn(() => checkOutSubmodules(run, workspace)) : [];
  if (request.lfs) {
    await checkOutLfs(run, workspace, ownsConfig);
    for (const folder of submodules) await checkOutLfs(run, folder, true);
  }
  await saveBaseline(run);
  await restoreSnapshot(run, run.git.checkout(workspace));

  if (isRemade(run)) {
    const restored = record.snapshot ? `, and its snapshot ${record.snapshot.commit.slice(0, 12)} was restored` : '';
    const at = record.checkout?.tip ?? record.checkout?.head ?? '';
    run.warn(`The workspace was made again at ${at.slice(0, 12)}${restored}.`);
  }
}
