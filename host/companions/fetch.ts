import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { parseForgeUrl, toHttpRepository } from '../../contract/forge.ts';
import type { Profile } from '../../contract/profile.ts';
import { settleAll } from '../../system/promises.ts';
import { recordBase } from '../checkout/base.ts';
import { SKIP_LFS } from '../checkout/branch.ts';
import { cloneFromMirror } from '../checkout/clone.ts';
import { checkOutDependencies } from '../checkout/complete.ts';
import { recordOwnRemote, warnOfUncommittedWork } from '../checkout/source-checkout.ts';
import { listBaseSubmodules } from '../checkout/submodule-access.ts';
import { requireRecordedHead } from '../checkout/verify.ts';
import type { OpenRun, RunContext } from '../context/run-context.ts';
import { selectionOf } from '../context/selection.ts';
import { READ_ONLY_URL } from '../context/untrusted-home.ts';
import { recordCredentialMode } from '../credentials/policy.ts';
import type { Grant } from '../credentials/sources.ts';
import { withGrants, type GrantBroker } from '../delivery/host-access.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import { companionsFolderOf } from '../machines/location.ts';
import { RECORD_VERSION, type CompanionRecord, type LaunchRecord } from '../records/record.ts';
import { userCheckoutOf, type RunState } from '../records/run-state.ts';
import { restoreSnapshot } from '../snapshots/restore.ts';
import { latestStateOf, pinWork, type AdoptDependencies } from '../start/adopt.ts';
import { findSource, requireAgreement } from '../start/source.ts';
import { resolveInClone } from '../workspaces/own-folder.ts';
import { companionPath, isUnchanged, readCompanion } from './inspect.ts';
import { companionRequest, forCompanion } from './select.ts';

export interface CompanionDependencies extends AdoptDependencies, WorkerSettings {
  broker: GrantBroker;
  openRun: OpenRun;
}

interface Attempt {
  startedAt: number;
  supervisorId: string;
  /** What that agentctl may read. Each checkout adds its own repositories. */
  grants: Grant[];
}

/** Checks out the launch's companions, side by side. The right to read them ends with this step. */
export async function fetchCompanions(dependencies: CompanionDependencies, run: RunContext, startedAt: number) {
  const { state, machine, report } = run;
  const names = await recordSelections(dependencies, state);
  await run.proxy?.update();
  for (const name of (await machine.list(companionsFolderOf(run.location))) ?? [])
    if (!names.includes(name)) await machine.remove(companionPath(run, name));

  const attempt: Attempt = { startedAt, supervisorId: `${state.runId}-companions`, grants: [] };
  const provide = async (name: string) => {
    if (await isUnchanged(run, name)) return;
    await checkOutCompanion(dependencies, run, name, attempt).catch((error: unknown) => {
      throw forCompanion(name, error);
    });
  };
  await withGrants(dependencies.broker, run, attempt, () => settleAll(names.map(provide)));
  if (run.location.link) await run.reopen({ supervisorId: attempt.supervisorId }).supervisor.stop();

  const headOf = (name: string) => state.record.companions?.[name]?.start?.head ?? '';
  report.add({
    companions: Object.fromEntries(names.map((name) => [name, { head: headOf(name), path: companionPath(run, name) }])),
  });
}

/** A companion whose entry in the request has not changed stays on its commit. Returns the names. */
async function recordSelections({ records }: CompanionDependencies, state: RunState): Promise<string[]> {
  const [companions, replaced] = [new Map<string, CompanionRecord>(), new Map<string, CompanionRecord>()];
  for (const [name, request] of Object.entries(state.request.companions ?? {})) {
    const recorded = state.record.companions?.[name];
    const isSame = recorded?.start && isDeepStrictEqual(recorded.request, request);
    if (recorded?.start && !isSame && state.record.runs.length > 1) replaced.set(name, recorded);
    companions.set(name, isSame ? recorded : { request, selection: await companionRequest(records, name, request) });
  }
  await state.update((record) => {
    record.companions = Object.fromEntries(companions);
    if (replaced.size > 0)
      record.replacedCompanions = { ...Object.fromEntries(replaced), ...record.replacedCompanions };
  });
  return [...companions.keys()];
}

async function checkOutCompanion(
  dependencies: CompanionDependencies,
  main: RunContext,
  name: string,
  attempt: Attempt,
) {
  const { home, records, snapshots, openRun } = dependencies;
  const { startedAt, supervisorId, grants } = attempt;
  const path = companionPath(main, name);
  const record = companionAsLaunch(main.state, name, path);
  const { signal } = main;
  const options = { signal, supervisorId, companion: name, workflowRunId: main.state.runId };
  const unauthenticated = openRun(record, record.runs[0].id, { ...options, defaultErrorCode: 'CLONE_FAILED' });
  const { state, machine } = unauthenticated;
  const { repo, contribution } = state.request;
  await recordOwnRemote(unauthenticated);
  await recordCredentialMode(dependencies, unauthenticated, repo);
  const run = unauthenticated.reopen();
  const staging = join(main.location.scratch, `store-of-${name}.git`);
  const store = snapshots.open(run, { onHost: home.snapshotStore(repo), staging, history: home.history(state.id) });

  const source = record.start ? undefined : await findSource(records, state.request);
  if (source) {
    requireAgreement({ ...source, request: { ...source.request, dirty: undefined } }, state.request);
    const { head, work } = await latestStateOf(source, store);
    // Nothing is delivered from a companion, so it needs only the files.
    const files = work && {
      snapshot: { ...work.snapshot, work: undefined },
      setups: [],
      outputs: [],
      applied: [],
      pushed: [],
    };
    record.start = { head, work: files };
  }
  if (record.start?.work) record.start = { ...record.start, work: await pinWork(store, state.id, record.start.work) };

  const origin = parseForgeUrl(repo);
  const allow = (url: string) => {
    const repository = toHttpRepository(url);
    if (origin && repository?.host === origin.host) grants.push({ repository, rights: 'read', base: origin });
  };
  for (const url of [repo, contribution?.sourceUrl ?? '']) allow(url);
  await machine.remove(path);
  await machine.makeFolder(path);
  const { base } = await cloneFromMirror(run);
  await recordBase(state, base);
  // A launch that selects nothing would look for its own generated branch.
  if (!selectionOf(state).isExplicit) await state.update((_, { request }) => (request.branch = base));
  const { head } = await resolveInClone(run, store, { startedAt, isFetchRecent: true });
  await state.update(({ checkout }) => delete checkout?.branch);
  if (state.request.submodules) for (const url of await listBaseSubmodules(run)) allow(url);

  const repository = run.git.workTree(path);
  await repository.run(['switch', '--quiet', '--detach', head], SKIP_LFS);
  await repository.run(['config', 'remote.origin.pushurl', READ_ONLY_URL]);
  await checkOutDependencies(run, { ownsConfig: true, cache: run.cache });
  await restoreSnapshot(run, store);
  await requireRecordedHead(run);
  if (!source) await warnOfUncommittedWork(run);

  const { tree } = await readCompanion(run, path);
  await main.state.update(({ companions }) =>
    Object.assign(companions?.[name] ?? {}, { start: { ...record.start, head }, tree }),
  );
  for (const warning of run.report.values.warnings ?? []) main.report.warn(`companions.${name}: ${warning}`);
}

/** The record of a launch on the same machine, whose workspace is the companion's folder. */
function companionAsLaunch({ id, runId, record, request }: RunState, name: string, path: string): LaunchRecord {
  const { selection, start } = record.companions?.[name] ?? {};
  if (!selection) throw new Error(`The record has no companion ${name}.`);
  const { submodules, lfs, credentials, timeouts, network } = request;
  const executor = userCheckoutOf(request) === undefined ? request.executor : 'local';
  // An executor's static token is for the host of the launch's own repository.
  const isSameHost = parseForgeUrl(selection.repo)?.host === parseForgeUrl(request.repo)?.host;
  const remote =
    record.remote &&
    (isSameHost ? record.remote : { ...record.remote, profile: withoutGitToken(record.remote.profile) });
  const run = {
    ...{ id: `${runId}-${name}`, temporal: '', logOffset: 0, steps: {}, plan: { checkout: true, setup: false } },
    request: { ...selection, submodules, lfs, credentials, timeouts, network, executor },
  };
  const workspace = { path, state: 'claimed', worked: false } as const;
  return { version: RECORD_VERSION, id, remote, proxyPort: record.proxyPort, start, workspace, runs: [run] };
}

function withoutGitToken(profile: Profile): Profile {
  return 'gitTokenEnv' in profile ? { ...profile, gitTokenEnv: undefined } : profile;
}
