import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { messageOf } from '../../contract/failure.ts';
import type { LaunchRequest } from '../../contract/request.ts';
import { requireRecordedHead } from '../checkout/verify.ts';
import { updateWorkspace, type OpenRun, type RunContext } from '../context/run-context.ts';
import type { ProcessContext } from '../context/start-process.ts';
import { untrustedHomeOf } from '../context/untrusted-home.ts';
import { recordCredentialMode } from '../credentials/policy.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import type { Links } from '../machines/links.ts';
import type { Proxies } from '../proxy/proxies.ts';
import { RECORD_VERSION } from '../records/record.ts';
import { checkoutOf } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import { runWarmScript } from '../scripts/warm.ts';
import { claimWorkspace } from '../workspaces/claim.ts';
import { provideMachine, recordProfile, stopMachine } from '../workspaces/machine.ts';
import type { WorkspaceProvider } from '../workspaces/provider.ts';
import type { SparePool } from './pool.ts';
import { spareKeyOf } from './spare.ts';

export interface CreationDependencies extends WorkerSettings {
  links: Links;
  proxies: Proxies;
  sparePool: SparePool;
  records: Pick<RecordStore, 'replace'>;
  openRun: OpenRun;
  cloneProvider: WorkspaceProvider;
}

/**
 * Entries in a spare's HOME that cause no warning, because no launch needs them: Slipway's own file, and npm's cache.
 */
const HARMLESS_IN_HOME = ['.gitconfig', '.npm'];

/** Clones the base into a new spare, and runs the warm script there. */
export async function createSpare(dependencies: CreationDependencies, request: LaunchRequest, signal: AbortSignal) {
  const { config, sparePool, records, openRun, links, proxies } = dependencies;
  const [id, key] = [`_spare-${randomBytes(6).toString('hex')}`, spareKeyOf(config, request)];
  const runRecord = { id, temporal: '', request, logOffset: 0, steps: {}, plan: { checkout: true, setup: true } };
  sparePool.inProgress.add(id);
  try {
    const record = await records.replace(id, () => ({
      version: RECORD_VERSION,
      id,
      spare: { key },
      runs: [runRecord],
    }));
    const unprovisioned = openRun(record, id, { signal, defaultErrorCode: 'CLONE_FAILED' });
    await recordProfile(config, unprovisioned.state);
    await provideMachine(dependencies, unprovisioned, Date.now());
    const run = unprovisioned.reopen();
    await recordCredentialMode(dependencies, run, request.repo);
    await checkOutBase(dependencies.cloneProvider, run);
    const sideEffects = await warmAndReset(run);
    if (run.location.link) await stopMachine(proxies, run.location.link);
    links.close(id);
    await run.state.update((latest) => (latest.spare = { key, ...sideEffects, readyAt: Date.now() }));
    sparePool.failures.delete(key);
  } catch (error) {
    if (!signal.aborted) sparePool.failures.set(key, { at: Date.now(), message: messageOf(error) });
    await sparePool.discard(id);
    throw error;
  } finally {
    sparePool.inProgress.delete(id);
  }
}

async function checkOutBase(provider: WorkspaceProvider, run: RunContext): Promise<void> {
  const attempt = { startedAt: Date.now(), isRedone: false };
  await claimWorkspace(provider, run);
  await run.proxy?.update();
  await provider.clone(run, attempt);
  await provider.checkOut(run, attempt);
  await updateWorkspace(run, { state: 'ready' });
}

/**
 * Runs the warm script, and resets the git directory to that of a fresh clone. Returns the script's side effects that a
 * launch will not inherit.
 */
async function warmAndReset(run: ProcessContext) {
  const { machine } = run;
  const inGitDir = (name: string) => join(run.workspace, '.git', name);
  const config = (await machine.read(inGitDir('config'))) ?? '';
  await runWarmScript(run);
  await run.supervisor.stop();
  await requireRecordedHead(run);
  const hadConfigured = (await machine.read(inGitDir('config'))) !== config;
  const inHome = ((await machine.list(untrustedHomeOf(run))) ?? []).filter((name) => !HARMLESS_IN_HOME.includes(name));
  // A filter that the script has configured could make the worker's git run a pull request's files.
  await machine.write(inGitDir('config'), config);
  // Like a fresh clone, a spare has no local branch. It gets origin's refs from the launch that takes it.
  await machine.write(inGitDir('HEAD'), `${checkoutOf(run.state).head}\n`);
  for (const name of ['refs', 'logs']) await machine.remove(inGitDir(name));
  await machine.makeFolder(inGitDir('refs'));
  return { hadConfigured, inHome };
}
