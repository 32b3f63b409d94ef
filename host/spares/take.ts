import { isPullRequest, type FullRequest } from '../../contract/request.ts';
import { firstFew } from '../../contract/text.ts';
import { updateWorkspace, type RunContext } from '../context/run-context.ts';
import type { Report } from '../runtime/report.ts';
import type { SparePool } from './pool.ts';
import { isReady, spareKeyOf, type Spare } from './spare.ts';

type TakeContext = Pick<RunContext, 'state' | 'report' | 'signal' | 'onWait' | 'machine' | 'workspace'>;

/** Makes a spare the launch's workspace, if one is ready for this request and base. Returns whether there was one. */
export async function takeSpare(sparePool: SparePool, run: TakeContext, base: string): Promise<boolean> {
  const { machine, report } = run;
  const { id: launchId, request } = run.state;
  const key = spareKeyOf(request);
  const take = async (spares: Spare[]) => {
    for (const candidate of spares.filter((spare) => isReady(spare) && spare.spare.key === key)) {
      const { id, checkout, workspace, runs } = candidate;
      if (checkout?.base.branch !== base || !workspace) {
        // If neither the launch nor the spare names a base, origin's default branch has changed, so the spare is
        // obsolete.
        if ((request.base ?? request.defaultBranch ?? runs[0].request.base) === undefined) await sparePool.withdraw(id);
        continue;
      }
      // This is written first: a crash may waste a spare, but must never let two launches take it.
      await sparePool.markTaken(candidate, launchId);
      if (!(await machine.list(workspace.path))?.includes('.git')) continue;
      await machine.remove(run.workspace);
      await updateWorkspace(run, {
        path: workspace.path,
        spare: id,
        spareHead: checkout.head,
        warmed: workspace.warmed,
      });
      warnOfLostSideEffects(report, request, candidate);
      return true;
    }
    return false;
  };
  const isTaken = await sparePool.withAvailable(take, run);
  const failure = sparePool.failures.get(key);
  if (!isTaken && failure) report.warn(`No spare workspace could be made: ${failure.message}`);
  return isTaken;
}

function warnOfLostSideEffects({ warn }: Report, request: FullRequest, { spare }: Spare): void {
  const { inHome = [], hadConfigured } = spare;
  if (hadConfigured)
    warn("A spare does not keep what the warm script changed in git's configuration. Do that in setup.");
  if (inHome.length > 0 && !isPullRequest(request)) {
    warn(
      `The warm script made ${firstFew(inHome)} in the spare's HOME, and this launch has the worker's. Install into the workspace.`,
    );
  }
}
