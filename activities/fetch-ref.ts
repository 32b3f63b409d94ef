import { join } from 'node:path';
import { checkOut, clearLocks } from '../host/git/checkout.ts';
import { deepen } from '../host/git/deepen.ts';
import { checkOutLfs } from '../host/git/lfs.ts';
import { distrustMirror } from '../host/git/mirror.ts';
import { resolveCheckout } from '../host/git/resolve.ts';
import { checkOutSubmodules } from '../host/git/submodules.ts';
import type { Attempt, Step } from '../host/runs/perform.ts';
import { markWorkspace, type Run } from '../host/runs/run.ts';

/** Asks origin for the selection, and checks it out on its local branch. */
export const fetchRef: Step = {
  name: 'fetchRef',
  failsAs: 'CHECKOUT_FAILED',
  async work(run, attempt) {
    try {
      await materialise(run, attempt);
    } catch (error) {
      await distrustMirror(run, error);
      throw error;
    }
  },
};

async function materialise(run: Run, { startedAt, isRedone }: Attempt): Promise<void> {
  const { request, workspace } = run;
  const repository = run.git.checkout(workspace);
  if (isRedone) await clearLocks(run, join(workspace, '.git'));

  const checkout = await resolveCheckout(run, repository, startedAt);
  await run.update((record) => (record.checkout = checkout));
  run.found({ branch: checkout.branch, base: checkout.base });
  if (request.prepare !== undefined) await deepen(run, repository, checkout);
  await checkOut(run, checkout, isRedone);

  const submodules = request.submodules ? await checkOutSubmodules(run, workspace) : [];
  for (const folder of request.lfs ? [workspace, ...submodules] : []) await checkOutLfs(run, folder);
  await markWorkspace(run, { state: 'ready' });
}
