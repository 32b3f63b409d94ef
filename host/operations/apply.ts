import type { Applied, ApplyOptions } from '../../contract/operations.ts';
import { firstFew } from '../../contract/text.ts';
import { changedFiles } from '../git/working-tree.ts';
import type { Host } from '../host.ts';
import type { Run } from '../context/run-context.ts';
import { capFiles } from '../snapshots/capture.ts';
import { findCheckout, land } from './apply-land.ts';
import { findTarget, planApply, type ApplyPlan } from './apply-plan.ts';
import { noSnapshot, type Operation } from './claim.ts';
import { gitDirIn, once, performOperation } from './stages.ts';
import { verify } from './verify.ts';

/** Takes a launch's snapshot into a checkout: as one commit, or into its files. On any failure it changes nothing. */
export function applyLaunch(host: Host, operation: Operation, options: ApplyOptions): Promise<Applied> {
  return performOperation(host, operation, 'APPLY_FAILED', (run, folder) => apply(run, options, operation, folder));
}

async function apply(run: Run, options: ApplyOptions, { operationId }: Operation, folder: string): Promise<Applied> {
  const { id, record, host, signal } = run;
  const { snapshot } = record;
  if (!snapshot || record.workspace?.isUnsaved) throw noSnapshot(record);
  const repo = await findTarget(run, options);
  const gitDir = gitDirIn(folder);

  const inTurn = async () => {
    const { branch, from, to } = await once<ApplyPlan>(folder, 'plan', async () => {
      await run.machine.remove(gitDir);
      return planApply(run, repo, snapshot, options, gitDir);
    });
    const files = to === undefined ? [] : await changedFiles(run.git.bare(gitDir), from, to);
    if (to !== undefined) {
      const change = { branch, from, to, gitDir };
      if (options.verify !== undefined)
        await verify(run, {
          command: options.verify,
          commit: to,
          historyOf: repo.common,
          folder,
          operationId,
          verb: 'applied',
        });
      // Once files have begun to move, they would look like something in the way.
      const { checkout } = await once(folder, 'checkout', async () => ({
        checkout: await findCheckout(run, repo, change, files),
      }));
      await land(run, repo, change, checkout);
    }
    const commit = branch === undefined ? undefined : (to ?? from);
    await run.update((latest) => (latest.applied ??= []).push({ tree: snapshot.tree, into: repo.path, commit }));
    const warnings = snapshot.omitted
      ? [`The work in ${firstFew(snapshot.omitted)} is not in the snapshot, and was not applied.`]
      : [];
    return { id, into: repo.path, branch, commit: branch === undefined ? undefined : to, ...capFiles(files), warnings };
  };
  return host.repositories(`apply ${repo.common}`, inTurn, signal);
}
