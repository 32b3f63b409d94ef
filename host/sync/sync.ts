import { setTimeout as sleep } from 'node:timers/promises';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { firstFew } from '../../contract/text.ts';
import { needsRepoConfig, readRepoConfig, reportRepoConfig } from '../checkout/repo-config.ts';
import { REF_POLL_MS } from '../checkout/resolve.ts';
import type { RunContext } from '../context/run-context.ts';
import { withGrants } from '../delivery/host-access.ts';
import { recordWork, type RecordDependencies } from '../delivery/record-work.ts';
import { withOriginScratch, type Remote } from '../delivery/remote.ts';
import { formsOf } from '../delivery/secret-forms.ts';
import { upstreamOf } from '../delivery/upstream.ts';
import type { RunRecord, SnapshotRecord } from '../records/record.ts';
import { checkoutOf } from '../records/run-state.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import { fetchForSync, readGrantsOf, selectionGone } from './fetch.ts';
import { mergeBase, mergeOntoTip } from './merge.ts';
import { requireNoRebase, requireNothingLost } from './refusals.ts';
import { saveMergedWork } from './save.ts';
import { noteUnmarkedConflicts } from './unmarked-conflicts.ts';
import { finishPendingSync } from './update-workspace.ts';

export interface SyncDependencies extends RecordDependencies {
  /** The secrets that the worker knows. */
  secrets: () => string[];
}

type SyncRequest = NonNullable<RunRecord['sync']> & { startedAt: number };

/** Brings a resumed launch's work up to date with its selection or its base. The old state keeps a snapshot. */
export async function syncWork(dependencies: SyncDependencies, run: RunContext, startedAt: number): Promise<void> {
  const { state, report } = run;
  const store = dependencies.snapshots.open(run);
  // An earlier attempt, or an earlier run, may have been interrupted.
  await finishPendingSync(dependencies.broker, run, store);
  const { sync } = state.runRecord;
  if (sync && !sync.done) {
    await store.whileInUse(() => mergeOnHost(dependencies, run, store, { ...sync, startedAt }));
  }

  const { head, base } = checkoutOf(state);
  const done = state.runRecord.sync?.done;
  report.add({ head, base, sync: done });
  await finishPendingSync(dependencies.broker, run, store);
  reportRepoConfig(run);
  if (done?.conflicts.length) report.warn(`The sync left conflicts in these files: ${firstFew(done.conflicts)}.`);
}

async function mergeOnHost(dependencies: SyncDependencies, run: RunContext, store: SnapshotStore, sync: SyncRequest) {
  const { broker, secrets } = dependencies;
  const { state } = run;
  const before = await snapshotBeforeSync(dependencies, run);
  const { work } = before;
  const upstream = await upstreamOf(broker, run, store, work);

  const access = { supervisorId: `${state.runId}-sync`, grants: readGrantsOf(state) };
  await withGrants(broker, run, access, (onHost) =>
    withOriginScratch(onHost, store, [], async (scratch, remote) => {
      const { repository } = scratch;
      const fetched = await awaitCommit(onHost, remote, sync);
      const merge = sync.target === 'base' ? mergeBase : mergeOntoTip;
      const secretForms = formsOf(secrets());
      const merged = await noteUnmarkedConflicts(
        scratch,
        await merge({ repository, state, snapshot: before, upstream }, fetched.commit),
        { work: before.tree, commit: fetched.commit, secretForms },
      );
      await requireNothingLost(run, repository, before, merged);
      if (needsRepoConfig(state, fetched.base.commit)) await readRepoConfig(run, repository, fetched.base.commit);
      const oldHead = checkoutOf(state).head;
      await saveMergedWork(state, store, scratch, { before, fetched, merged, secretForms });
      if (
        merged.head !== oldHead &&
        work?.heads.some((commit) => work.ownCommits.includes(commit) && commit !== before.published)
      )
        run.report.warn("The agent's own commits are now uncommitted changes on the new head.");
    }),
  );
}

async function snapshotBeforeSync(dependencies: SyncDependencies, run: RunContext): Promise<SnapshotRecord> {
  const { state, report } = run;
  const options = { name: `${state.runId}-before-sync`, secrets: dependencies.secrets(), readsAllBack: true };
  // The run's last snapshot repeats those of this one's warnings that still hold.
  const warnings = report.values.warnings?.slice();
  const snapshot = await recordWork(dependencies, run, options);
  report.values.warnings = warnings;
  await state.update((record) => {
    record.snapshot = { ...snapshot, runId: '' };
    delete record.workspace?.isUnsaved;
  });
  requireNoRebase(run, snapshot);
  return snapshot;
}

/** As at a launch, a ref that is missing or is not at `expectSha` is fetched again until `timeouts.ref` has passed. */
async function awaitCommit(onHost: RunContext, remote: Remote | undefined, sync: SyncRequest) {
  const { state, signal } = onHost;
  const { target, expectSha = '', startedAt } = sync;
  const deadline = startedAt + milliseconds(state.request.timeouts.ref);
  for (;;) {
    const { commit, ...others } = await fetchForSync(onHost, remote, target);
    if (commit?.startsWith(expectSha)) return { commit, ...others };
    if (Date.now() >= deadline) {
      if (commit === undefined) throw selectionGone(state);
      throw new LaunchFailure('HEAD_MISMATCH', `Expected to sync with ${expectSha}, but the tip is at ${commit}.`, {
        hint: 'It may have been pushed to again. The work is unchanged.',
      });
    }
    await sleep(Math.min(REF_POLL_MS, deadline - Date.now()), undefined, { signal });
  }
}
