import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { messageOf } from '../../contract/failure.ts';
import type { Warmed } from '../../contract/operations.ts';
import { branchOfBase } from '../../contract/refs.ts';
import type { LaunchRequest } from '../../contract/request.ts';
import { isSpare, SPARE_PREFIX } from '../../system/home.ts';
import { settlePolicy } from '../credentials/policy.ts';
import { ownClone } from '../executors/clone.ts';
import { proveHead } from '../git/verify.ts';
import type { Host } from '../host.ts';
import { RECORD_VERSION } from '../records/record.ts';
import { Abandoned } from '../runs/jobs.ts';
import { checkoutOf, markWorkspace, openRun, type Run } from '../runs/run.ts';
import { stopProcesses } from '../runs/stop.ts';
import { runWarmScript } from '../scripts/warm.ts';
import { claimWorkspace } from '../workspace/claim.ts';
import { discardSpare, isWaiting, onShelf, recipeKey, takesSpares, type Spare } from './shelf.ts';

/** A script that fails without the launch's secrets would otherwise be run for nothing after every launch. */
const REST_AFTER_FAILURE_MS = 600_000;

/** Makes spares for requests like this one, one at a time, until `count` are waiting or the host has its most. */
export async function fillSpares(host: Host, like: LaunchRequest, count: number, signal: AbortSignal): Promise<Warmed> {
  // Only these: nothing that selects a pull request, and no secret.
  const { repo, base = like.defaultBranch, warm, env, submodules, lfs, credentials, timeouts } = like;
  const recipe = { repo, base, warm, env, submodules, lfs, credentials, timeouts, agent: { command: ['true'] } };
  const key = recipeKey(recipe);
  const isAlike = ({ spare, runs, checkout }: Spare) =>
    spare.key === key && (base === undefined ? !runs[0].request.base : checkout?.base.branch === branchOfBase(base));

  const takeStock = async (spares: Spare[]) => {
    const waiting = spares.filter(isWaiting);
    const ready = waiting.filter(isAlike).length;
    const isWanted = ready < Math.min(count, host.config.spares.max);
    const oldest = waiting.findLast((it) => !isAlike(it));
    if (isWanted && oldest && waiting.length >= host.config.spares.max) await discardSpare(host, oldest.id);
    return { ready, isWanted };
  };
  const fill = async () => {
    for (let made = 0; ; made++) {
      const { ready, isWanted } = await onShelf(host, takeStock, signal);
      if (!isWanted) return { host: host.name, ready, made };
      await makeSpare(host, recipe, signal);
    }
  };
  return host.repositories(`fill ${host.home.spares}`, fill, signal);
}

/** Has spares made for the next launch like this one, without waiting for that. */
export function refillSpares({ host, id, request, own }: Run): void {
  if (!takesSpares(request) || isSpare(id)) return;
  const key = recipeKey(request);
  if (Date.now() - (host.shelf.failures.get(key)?.at ?? 0) < REST_AFTER_FAILURE_MS) return;
  const fill = (signal: AbortSignal) => fillSpares(host, request, host.config.spares.count, signal);
  host.jobs.join(`spares ${key} ${own.base ?? ''}`, fill).catch((error: unknown) => {
    if (!(error instanceof Abandoned)) host.log('warn', `No spare could be made: ${messageOf(error)}`, { launch: id });
  });
}

async function makeSpare(host: Host, request: LaunchRequest, signal: AbortSignal): Promise<void> {
  const { shelf, records } = host;
  const [id, key] = [SPARE_PREFIX + randomBytes(6).toString('hex'), recipeKey(request)];
  const own = { id, temporal: '', request, logOffset: 0, steps: {}, plan: { checkout: true, setup: true } };
  shelf.making.add(id);
  try {
    const record = await records.replace(id, () => ({ version: RECORD_VERSION, id, spare: { key }, runs: [own] }));
    const run = openRun(host, record, id, { signal, failsAs: 'CLONE_FAILED' });
    await prepareSpare(run);
    await run.update((latest) => (latest.spare = { key, readyAt: Date.now() }));
    shelf.failures.delete(key);
  } catch (error) {
    if (!signal.aborted) shelf.failures.set(key, { at: Date.now(), message: messageOf(error) });
    await discardSpare(host, id);
    throw error;
  } finally {
    shelf.making.delete(id);
  }
}

async function prepareSpare(run: Run): Promise<void> {
  const { host, machine, request } = run;
  const attempt = { startedAt: Date.now(), isRedone: false };
  await settlePolicy(run, request.repo);
  await claimWorkspace(run);
  await ownClone.clone(run, attempt);
  await ownClone.checkOut(run, attempt);
  await markWorkspace(run, { state: 'ready' });

  const inGitDir = (name: string) => join(run.workspace, '.git', name);
  const config = (await machine.read(inGitDir('config'))) ?? '';
  await runWarmScript(run);
  await stopProcesses(host, run.place, run.folder, run.signal);
  await proveHead(run);
  // A filter that the script has configured would run a pull request's files, in the worker's git.
  await machine.write(inGitDir('config'), config);
  // As a fresh clone, it has no local branch, and gets origin's refs from the launch that takes it.
  await machine.write(inGitDir('HEAD'), `${checkoutOf(run).head}\n`);
  for (const name of ['refs', 'logs']) await machine.remove(inGitDir(name));
  await machine.makeFolder(inGitDir('refs'));
}
