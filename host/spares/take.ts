import { isPullRequest, type FullRequest } from '../../contract/request.ts';
import { firstFew } from '../../contract/text.ts';
import type { Home } from '../../system/home.ts';
import type { Mirror } from '../cache/mirror.ts';
import { findBase } from '../checkout/base.ts';
import { needsRepoConfig, readRepoConfig } from '../checkout/repo-config.ts';
import { updateWorkspace, type RunContext } from '../context/run-context.ts';
import { recordCredentialMode } from '../credentials/policy.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import type { Metrics } from '../runtime/metrics.ts';
import { createReport, type Report } from '../runtime/report.ts';
import type { SparePool } from './pool.ts';
import { isReady, spareKeyOf, type Spare } from './spare.ts';

export interface TakeDependencies extends WorkerSettings {
  home: Home;
  sparePool: SparePool;
  metrics: Pick<Metrics, 'cacheLookup'>;
}

/**
 * Gives a new launch on a remote executor the machine of a spare, if one is ready for it. The worker first fetches origin
 * with the launch's credential, so that a caller that origin rejects gets nothing.
 */
export async function takeSpareMachine(dependencies: TakeDependencies, run: RunContext): Promise<void> {
  const { state, origin } = run;
  const { remote, checkout } = state.record;
  if (!remote || (remote.root ?? remote.spare ?? checkout) !== undefined) return;
  const mayMatch = (spare: Spare) =>
    isReady(spare) && spare.remote?.name === remote.name && spare.runs[0].request.repo === state.request.repo;
  if (!(await dependencies.sparePool.withAvailable((spares) => spares.some(mayMatch), run))) return;
  const takeMachine = async ({ id }: Spare) => {
    await state.update((record) => (record.remote = { ...remote, spare: id }));
    return true;
  };
  try {
    // This is repeated on the launch's machine, and its warnings are about that.
    await recordCredentialMode(dependencies, run.reopen({ report: createReport() }), state.request.repo);
    await origin.withMirror(async (mirror) => {
      const base = await findBase(run, mirror.defaultBranch);
      if (await wantsSpare(dependencies, run, base, mirror)) await takeFromPool(dependencies, run, base, takeMachine);
    });
  } catch {
    // The step that needs this fetch does it again, and reports the error.
    run.signal.throwIfAborted();
  }
}

/** Makes a spare the launch's workspace, if there is one for this request and base. Returns whether there was one. */
export async function takeSpare(dependencies: TakeDependencies, run: RunContext, base: string, mirror: Mirror) {
  const { config, sparePool, metrics } = dependencies;
  const { state, report, machine } = run;
  const isWanted = await wantsSpare(dependencies, run, base, mirror);
  const { remote, workspace } = state.record;
  const key = spareKeyOf(config, state.request);
  const machinesSpare =
    remote?.spare === undefined || workspace?.spare ? undefined : await sparePool.read(remote.spare);
  const fits = isWanted && machinesSpare?.spare.key === key && machinesSpare.checkout?.base.branch === base;
  // A spare that is not used may hold submodules or packages that this launch has no right to read.
  if (machinesSpare?.workspace && !fits) await machine.remove(machinesSpare.workspace.path);
  if (!isWanted) return false;
  const isTaken = remote
    ? fits && (await moveInto(run, machinesSpare))
    : await takeFromPool(dependencies, run, base, (spare) => moveInto(run, spare));
  metrics.cacheLookup('spare', isTaken);
  const failure = sparePool.failures.get(key);
  if (!isTaken && failure) report.warn(`No spare workspace could be made: ${failure.message}`);
  return isTaken;
}

/** Reads the repository's own defaults first, since the warm script may be among them. */
async function wantsSpare({ home }: TakeDependencies, run: RunContext, base: string, { refs }: Mirror) {
  const { state, onHost } = run;
  const baseCommit = refs.get(`refs/heads/${base}`);
  // A launch takes at most one spare, and only for its first checkout.
  if (baseCommit === undefined || state.record.checkout || state.record.workspace?.spare) return false;
  if (needsRepoConfig(state, baseCommit))
    await readRepoConfig(run, onHost.git.bare(home.mirror(state.request.repo)), baseCommit);
  // A spare's files could be in the way of the work that a launch starts with.
  return state.request.warm !== undefined && !state.record.start?.work;
}

/** Takes the matching spares, newest first, until `use` accepts one. */
function takeFromPool(
  { config, sparePool }: TakeDependencies,
  run: RunContext,
  base: string,
  use: (spare: Spare) => Promise<boolean>,
): Promise<boolean> {
  const { id: launchId, request } = run.state;
  const key = spareKeyOf(config, request);
  const take = async (spares: Spare[]) => {
    for (const candidate of spares.filter((spare) => isReady(spare) && spare.spare.key === key)) {
      const { id, checkout, runs } = candidate;
      if (checkout?.base.branch !== base) {
        // If neither the launch nor the spare names a base, origin's default branch has changed, so the spare is
        // obsolete.
        if ((request.base ?? request.defaultBranch ?? runs[0].request.base) === undefined) await sparePool.withdraw(id);
        continue;
      }
      // This is written first: a crash may waste a spare, but must never let two launches take it.
      await sparePool.markTaken(candidate, launchId);
      if (await use(candidate)) return true;
    }
    return false;
  };
  return sparePool.withAvailable(take, run);
}

/** Returns false if the spare's workspace has been deleted. */
async function moveInto(run: RunContext, spare: Spare): Promise<boolean> {
  const { machine, report, state } = run;
  const { id, checkout, workspace } = spare;
  if (!workspace || !checkout || !(await machine.list(workspace.path))?.includes('.git')) return false;
  await machine.remove(run.workspace);
  await updateWorkspace(run, { path: workspace.path, spare: id, spareHead: checkout.head, warmed: workspace.warmed });
  warnOfLostSideEffects(report, state.request, spare);
  return true;
}

function warnOfLostSideEffects({ warn }: Report, request: FullRequest, { spare }: Spare): void {
  const { inHome = [], hadConfigured } = spare;
  if (hadConfigured)
    warn("A spare does not keep what the warm script changed in git's configuration. Do that in setup.");
  if (inHome.length > 0 && !isPullRequest(request)) {
    warn(
      `The warm script made ${firstFew(inHome)} in the spare's HOME, and this launch has another HOME. Install into the workspace.`,
    );
  }
}
