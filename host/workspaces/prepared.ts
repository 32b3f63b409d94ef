import { join } from 'node:path';
import { isPullRequest } from '../../contract/request.ts';
import { allOf } from '../../system/promises.ts';
import { baseNotFound } from '../checkout/base.ts';
import { checkOut, clearLocks } from '../checkout/branch.ts';
import { cloneFromMirror } from '../checkout/clone.ts';
import { deepen, fetchMissingFiles } from '../checkout/deepen.ts';
import { DAMAGED, GitFailure } from '../git/failure.ts';
import { distrustMirror } from '../cache/mirrors.ts';
import { lookAtOrigin, readFetched, settleCheckout } from '../checkout/resolve.ts';
import { expectedSha, selectionOf } from '../context/selection.ts';
import { ensureStrangersHome } from '../context/child-environment.ts';
import type { Attempt } from '../lifecycle/perform.ts';
import type { Run } from '../context/run-context.ts';
import { moveSpare } from '../spares/take.ts';
import { emptyClone } from './own-folder.ts';
import { fillWorkspace } from '../checkout/complete.ts';

/** After a long clone or an outage, what origin said at the start of it is old news. */
const CURRENT_MS = 5000;

/** Settles the commit, and puts it in a clone of the launch's own. */
export async function checkOutInClone(run: Run, attempt: Attempt): Promise<void> {
  try {
    await materialise(run, attempt);
  } catch (error) {
    await distrustMirror(run, error);
    // Damage inside a pack shows only now, and is a cache miss like any other.
    const isFromCache =
      run.request.prepare === undefined && error instanceof GitFailure && DAMAGED.test(error.output ?? '');
    if (!isFromCache) throw error;
    await startOver(run, attempt.startedAt);
  }
}

async function materialise(run: Run, { startedAt, isRedone }: Attempt): Promise<void> {
  const { request, workspace, own } = run;
  const repository = run.git.checkout(workspace);
  const spareHead = run.record.workspace?.spareHead;
  if (isRedone && spareHead !== undefined) return startOver(run, startedAt);
  if (isRedone) await clearLocks(run, join(workspace, '.git'));

  const selection = selectionOf(run.id, request);
  const name = own.base ?? '';
  const sight = ({ base, selected, local: standing }: Awaited<ReturnType<typeof readFetched>>) => {
    if (!base) throw baseNotFound(request.repo, name);
    return {
      base,
      branch: selection.branch,
      head: selection.isChosen ? selected : (standing ?? selected ?? base.commit),
    };
  };
  // The built-in clone has just asked origin for the selection. Only an answer that will not do is asked for again.
  const isCurrent =
    request.prepare === undefined && !selection.from && !isRedone && Date.now() - cloneStartedAt(run) < CURRENT_MS;
  const cloned = isCurrent ? sight(await readFetched(repository, name, selection)) : undefined;
  const checkout = await settleCheckout(run, workspace, startedAt, async () =>
    cloned?.head?.startsWith(expectedSha(request))
      ? cloned
      : sight(await lookAtOrigin(run, repository, name, selection)),
  );
  if (request.prepare !== undefined) {
    await deepen(run, workspace, checkout);
    await fetchMissingFiles(run, workspace, checkout.head);
  }
  const switchOver = () => checkOut(run, selection.branch, checkout.head, isRedone);
  if (spareHead === undefined) await switchOver();
  else if (!(await moveSpare(run, spareHead, switchOver))) return startOver(run, startedAt);
  await allOf([
    fillWorkspace(run, { ownsConfig: true, hasSubmodules: spareHead !== undefined }),
    // Now, and not between the proof and the agent.
    isPullRequest(request) && ensureStrangersHome(run),
  ]);
}

/** Puts a fresh clone in the place of a spare, or of a damaged copy, that will not do. */
async function startOver(run: Run, startedAt: number): Promise<void> {
  await cloneAfresh(run);
  await materialise(run, { startedAt, isRedone: false });
}

export async function cloneAfresh(run: Run): Promise<void> {
  await emptyClone(run);
  await cloneFromMirror(run);
}

function cloneStartedAt({ own }: Run): number {
  return Object.values(own.steps).find(({ name }) => name === 'clone')?.startedAt ?? 0;
}
