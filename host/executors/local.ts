import { join } from 'node:path';
import { baseNotFound, findBase } from '../git/base.ts';
import { checkOut, clearLocks } from '../git/checkout.ts';
import { cloneFromMirror, warnOfUncommittedWork } from '../git/clone.ts';
import { deepen, fetchMissingFiles } from '../git/complete.ts';
import { distrustMirror } from '../git/mirror.ts';
import { lookAtOrigin, settleCheckout } from '../git/resolve.ts';
import { selectionOf } from '../git/selection.ts';
import type { Attempt } from '../runs/perform.ts';
import type { Run } from '../runs/run.ts';
import { runPrepare } from '../scripts/prepare.ts';
import { workspaceConflict } from '../workspace/conflict.ts';
import { fillWorkspace } from '../workspace/fill.ts';
import type { Executor } from './executor.ts';

/** A clone of its own, in a folder under the worker's home. */
export const local: Executor = {
  async reserve({ host, machine, id }) {
    const path = host.home.workspace(id);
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
    await machine.remove(workspace);
    await machine.makeFolder(workspace);
  },

  async clone(run, { isRedone }) {
    const isBuiltIn = run.request.prepare === undefined;
    // A half-made clone is made again. A prepare script is joined instead: it has run on under agentctl.
    if (isBuiltIn && isRedone) await local.empty(run);
    const base = isBuiltIn ? await cloneFromMirror(run) : (run.own.base ?? (await findBase(run)));
    await run.update((_, own) => (own.base = base));
    if (!isBuiltIn) await runPrepare(run);
    await warnOfUncommittedWork(run);
  },

  async checkOut(run, attempt) {
    try {
      await materialise(run, attempt);
    } catch (error) {
      await distrustMirror(run, error);
      throw error;
    }
  },

  async objection({ git, workspace, record }, isHeadTaken) {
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

  async destroy({ machine, workspace }) {
    await machine.remove(workspace);
    return false;
  },
};

async function materialise(run: Run, { startedAt, isRedone }: Attempt): Promise<void> {
  const { request, workspace, own } = run;
  const repository = run.git.checkout(workspace);
  if (isRedone) await clearLocks(run, join(workspace, '.git'));

  const selection = selectionOf(run.id, request);
  const checkout = await settleCheckout(run, workspace, startedAt, async () => {
    const { base, selected, local: standing } = await lookAtOrigin(run, repository, own.base ?? '', selection);
    if (!base) throw baseNotFound(request.repo, own.base ?? '');
    return {
      base,
      branch: selection.branch,
      head: selection.isChosen ? selected : (standing ?? selected ?? base.commit),
    };
  });
  if (request.prepare !== undefined) {
    await deepen(run, workspace, checkout);
    await fetchMissingFiles(run, workspace, checkout.head);
  }
  await checkOut(run, selection.branch, checkout.head, isRedone);
  await fillWorkspace(run, { ownsConfig: true });
}
