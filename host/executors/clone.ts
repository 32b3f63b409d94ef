import { join } from 'node:path';
import { isPullRequest } from '../../contract/request.ts';
import { allOf } from '../../system/promises.ts';
import { baseNotFound, findBase } from '../git/base.ts';
import { checkOut, clearLocks } from '../git/checkout.ts';
import { cloneFromMirror, warnOfUncommittedWork } from '../git/clone.ts';
import { deepen, fetchMissingFiles } from '../git/complete.ts';
import { DAMAGED, GitFailure } from '../git/failure.ts';
import { distrustMirror } from '../git/mirror.ts';
import { lookAtOrigin, readFetched, settleCheckout } from '../git/resolve.ts';
import { expectedSha, selectionOf } from '../git/selection.ts';
import { mayHaveSubmodules } from '../git/submodules.ts';
import { isOriginSent, withOrigin } from '../remote/origin.ts';
import { destroyMachine } from '../remote/provide.ts';
import { ensureStrangersHome, strangersHome } from '../runs/child-environment.ts';
import type { Attempt } from '../runs/perform.ts';
import { markWorkspace, type Run } from '../runs/run.ts';
import { runPrepare } from '../scripts/prepare.ts';
import { moveSpare } from '../spares/take.ts';
import { workspaceConflict } from '../workspace/conflict.ts';
import { fillWorkspace } from '../workspace/fill.ts';
import type { Executor } from './executor.ts';

/** After a long clone or an outage, what origin said at the start of it is old news. */
const CURRENT_MS = 5000;

/** A clone of its own, in a folder of Slipway's: on the worker's host, or on a remote machine. */
export const ownClone: Executor = {
  origin: ({ request }) => Promise.resolve(request.repo),

  async reserve({ place, machine }) {
    const path = place.workspace;
    if (await machine.kindOf(path)) throw workspaceConflict(path, 'exists, and this launch did not make it');
    return path;
  },

  holdsCheckout: async ({ git, workspace }) =>
    (await git.checkout(workspace).ask(['rev-parse', '--git-dir'])) !== undefined,

  async empty(run) {
    const { machine, workspace, record, own } = run;
    // An earlier run left this for someone to look at, and they may have added to it.
    if (!own.plan && record.runs.length > 1 && (await machine.list(workspace))?.length) {
      const aside = join(run.scratch, `workspace-before-run-${record.runs.length}`);
      await machine.move(workspace, aside);
      run.warn(`The unfinished workspace of the last run was moved to ${aside}.`);
    }
    if (record.workspace?.spareHead) await markWorkspace(run, { warmed: undefined, spareHead: undefined });
    await machine.remove(workspace);
    await machine.makeFolder(workspace);
  },

  async clone(run, { isRedone }) {
    const isBuiltIn = run.request.prepare === undefined;
    // A half-made clone is made again. A prepare script is joined instead: it has run on under agentctl.
    if (isBuiltIn && isRedone) await ownClone.empty(run);
    const base = isBuiltIn ? await cloneFromMirror(run) : (run.own.base ?? (await findBase(run)));
    await run.update((_, own) => (own.base = base));
    const { spare, spareHead } = run.record.workspace ?? {};
    if (spare !== undefined) run.found({ workspace: run.workspace });
    if (spareHead !== undefined && run.request.submodules && !(await mayHaveSubmodules(run))) await cloneAfresh(run);
    if (!isBuiltIn && isOriginSent(run)) await withOrigin(run, () => Promise.resolve());
    if (!isBuiltIn) await runPrepare(run);
    await warnOfUncommittedWork(run.onHost);
  },

  async checkOut(run, attempt) {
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
  },

  async objection({ git, machine, workspace, record }, isHeadTaken) {
    if (!(await machine.kindOf(workspace))) return undefined;
    const safe = ['--remotes', '--glob=refs/slipway/*', record.checkout?.head ?? '', ...(isHeadTaken ? ['HEAD'] : [])];
    const commit = await git
      .checkout(workspace)
      .ask([
        'rev-list',
        '--max-count=1',
        '--ignore-missing',
        '--branches',
        'HEAD',
        'refs/stash',
        '--not',
        ...safe,
        '--',
      ]);
    return commit ? `has commits or stashes that origin lacks, such as ${commit.slice(0, 12)}` : undefined;
  },

  async destroy(run) {
    await (run.record.remote ? destroyMachine(run) : run.machine.remove(run.workspace));
    if (run.record.workspace?.spare) await run.machine.remove(strangersHome(run));
    return false;
  },
};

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

async function cloneAfresh(run: Run): Promise<void> {
  await ownClone.empty(run);
  await cloneFromMirror(run);
}

function cloneStartedAt({ own }: Run): number {
  return Object.values(own.steps).find(({ name }) => name === 'clone')?.startedAt ?? 0;
}
