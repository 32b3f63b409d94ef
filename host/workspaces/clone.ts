import { findBase } from '../checkout/base.ts';
import { cloneFromMirror, warnOfUncommittedWork } from '../checkout/clone.ts';
import { mayHaveSubmodules } from '../checkout/submodules.ts';
import { isOriginSent, withOrigin } from '../context/relayed-origin.ts';
import { destroyMachine } from './machine.ts';
import { strangersHome } from '../context/child-environment.ts';
import { runPrepare } from '../scripts/prepare.ts';
import { workspaceConflict } from './conflict.ts';
import { emptyClone } from './own-folder.ts';
import { checkOutInClone, cloneAfresh } from './prepared.ts';
import type { Executor } from './provider.ts';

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

  empty: emptyClone,

  async clone(run, { isRedone }) {
    const isBuiltIn = run.request.prepare === undefined;
    // A half-made clone is made again. A prepare script is joined instead: it has run on under agentctl.
    if (isBuiltIn && isRedone) await emptyClone(run);
    const base = isBuiltIn ? await cloneFromMirror(run) : (run.own.base ?? (await findBase(run)));
    await run.update((_, own) => (own.base = base));
    const { spare, spareHead } = run.record.workspace ?? {};
    if (spare !== undefined) run.found({ workspace: run.workspace });
    if (spareHead !== undefined && run.request.submodules && !(await mayHaveSubmodules(run))) await cloneAfresh(run);
    if (!isBuiltIn && isOriginSent(run)) await withOrigin(run, () => Promise.resolve());
    if (!isBuiltIn) await runPrepare(run);
    await warnOfUncommittedWork(run.onHost);
  },

  checkOut: checkOutInClone,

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
