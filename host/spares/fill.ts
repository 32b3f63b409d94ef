import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import type { Warmed } from '../../contract/operations.ts';
import { branchOfBase } from '../../contract/refs.ts';
import type { LaunchRequest } from '../../contract/request.ts';
import { SPARE_PREFIX } from '../../system/home.ts';
import { settlePolicy } from '../credentials/policy.ts';
import { ownClone } from '../workspaces/clone.ts';
import { proveHead } from '../checkout/verify.ts';
import type { Host } from '../host.ts';
import { RECORD_VERSION } from '../records/record.ts';
import { strangersHome } from '../context/child-environment.ts';
import { Abandoned } from '../runtime/jobs.ts';
import { checkoutOf, markWorkspace, openRun, type Run } from '../context/run-context.ts';
import { stopProcesses } from '../processes/processes.ts';
import { runWarmScript } from '../scripts/warm.ts';
import { claimWorkspace } from '../workspaces/claim.ts';
import {
  discardSpare,
  discardUnready,
  isReady,
  onShelf,
  recipeKey,
  takesSpares,
  withdrawSpare,
  type Spare,
} from './pool.ts';

/** A script that fails without the launch's secrets would otherwise be run for nothing after every launch. */
const REST_AFTER_FAILURE_MS = 600_000;
const MOST_SEEN = 1000;
/** Slipway's own file, and npm's cache, which nothing needs later. */
const HARMLESS_IN_HOME = ['.gitconfig', '.npm'];

interface Filling {
  count: number;
  /** Whether another recipe's spare may give way. */
  mayEvict?: boolean;
  isRefill?: boolean;
  signal: AbortSignal;
}

/** Makes spares for requests like this one, one at a time, until `count` are waiting or the host has its most. */
export async function fillSpares(host: Host, like: LaunchRequest, filling: Filling): Promise<Warmed> {
  const { count, signal, isRefill = false, mayEvict = true } = filling;
  // Only these: nothing that selects a pull request, and no secret.
  const { repo, base = like.defaultBranch, warm, env, submodules, lfs, credentials, timeouts } = like;
  const recipe = { repo, base, warm, env, submodules, lfs, credentials, timeouts, agent: { command: ['true'] } };
  const key = recipeKey(recipe);
  const isAlike = ({ spare, runs, checkout }: Spare) =>
    spare.key === key && (base === undefined ? !runs[0].request.base : checkout?.base.branch === branchOfBase(base));

  const { max } = host.config.spares;
  const takeStock = async (spares: Spare[]) => {
    const waiting = spares.filter(isReady);
    const ready = waiting.filter(isAlike).length;
    const oldest = mayEvict ? waiting.findLast((it) => !isAlike(it)) : undefined;
    const isWanted = ready < Math.min(count, max) && (waiting.length < max || oldest !== undefined);
    if (isWanted) await requireDisk(host);
    if (isWanted && oldest && waiting.length >= max) await withdrawSpare(host, oldest.id);
    return isWanted;
  };
  const makeIfWanted = async () => {
    // Refills that queued up behind one that failed would each fail again.
    if (isRefill && isResting(host, key)) return false;
    const isWanted = await onShelf(host, takeStock, signal);
    await discardUnready(host);
    if (isWanted) await makeSpare(host, recipe, signal);
    return isWanted;
  };
  // A turn for each, and no more than `count`, so that a recipe whose spares go as fast as they come starves no other.
  let made = 0;
  while (made < count && (await host.repositories(`fill ${host.home.spares}`, makeIfWanted, signal))) made++;
  const ready = await onShelf(host, (spares) => Promise.resolve(spares.filter(isReady).filter(isAlike).length), signal);
  return { host: host.name, ready, made };
}

/** Has spares made for the next launch like this one, without waiting for that. */
export function refillSpares({ host, id, runId, request, record }: Run): void {
  const { seen } = host.shelf;
  if (!takesSpares(request) || host.room.isLeaving()) return;
  const key = recipeKey(request);
  // A recipe that comes only once, as with a variable that differs in each launch, must not push useful spares out.
  const mayEvict = seen.has(key) || record.workspace?.spare !== undefined;
  if (seen.size >= MOST_SEEN) seen.clear();
  seen.add(key);
  const fill = (signal: AbortSignal) =>
    fillSpares(host, request, { count: host.config.spares.count, signal, mayEvict, isRefill: true });
  host.jobs.join(`spares ${runId}`, fill).catch((error: unknown) => {
    if (!(error instanceof Abandoned)) host.log('warn', `No spare could be made: ${messageOf(error)}`, { launch: id });
  });
}

function isResting({ shelf }: Host, key: string): boolean {
  return Date.now() - (shelf.failures.get(key)?.at ?? 0) < REST_AFTER_FAILURE_MS;
}

async function requireDisk({ room, name, config }: Host): Promise<void> {
  if (!(await room.isShortOfDisk())) return;
  throw new LaunchFailure('DISK_FULL', `${name} has less than its minFreeDisk of ${config.minFreeDisk}.`, {
    hint: 'Free some space. A spare does not take what running agents may need.',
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
    const traces = await prepareSpare(run);
    await run.update((latest) => (latest.spare = { key, ...traces, readyAt: Date.now() }));
    shelf.failures.delete(key);
  } catch (error) {
    if (!signal.aborted) shelf.failures.set(key, { at: Date.now(), message: messageOf(error) });
    await discardSpare(host, id);
    throw error;
  } finally {
    shelf.making.delete(id);
  }
}

async function prepareSpare(run: Run) {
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
  const hadConfigured = (await machine.read(inGitDir('config'))) !== config;
  const inHome = ((await machine.list(strangersHome(run))) ?? []).filter((name) => !HARMLESS_IN_HOME.includes(name));
  // A filter that the script has configured would run a pull request's files, in the worker's git.
  await machine.write(inGitDir('config'), config);
  // As a fresh clone, it has no local branch, and gets origin's refs from the launch that takes it.
  await machine.write(inGitDir('HEAD'), `${checkoutOf(run).head}\n`);
  for (const name of ['refs', 'logs']) await machine.remove(inGitDir(name));
  await machine.makeFolder(inGitDir('refs'));
  return { hadConfigured, inHome };
}
