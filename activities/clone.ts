import { findBase } from '../host/git/base.ts';
import { cloneFromMirror, warnOfUncommittedWork } from '../host/git/clone.ts';
import type { Step } from '../host/runs/perform.ts';
import { runPrepare } from '../host/scripts/prepare.ts';
import { emptyWorkspace } from '../host/workspace/claim.ts';

/** Makes the workspace a repository of origin: from the mirror, or by the request's prepare script. */
export const clone: Step = {
  name: 'clone',
  failsAs: 'CLONE_FAILED',
  async work(run, { isRedone }) {
    const isBuiltIn = run.request.prepare === undefined;
    // A half-made clone is made again. A prepare script is joined instead: it has run on under agentctl.
    if (isBuiltIn && isRedone) await emptyWorkspace(run);
    const base = isBuiltIn ? await cloneFromMirror(run) : (run.own.base ?? (await findBase(run)));
    await run.update((_, own) => (own.base = base));
    if (!isBuiltIn) await runPrepare(run);
    await warnOfUncommittedWork(run);
  },
};
