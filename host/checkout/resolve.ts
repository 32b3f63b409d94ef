import { setTimeout as sleep } from 'node:timers/promises';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { reportWait, waitingFor } from '../../system/waits.ts';
import type { RunContext } from '../context/run-context.ts';
import { expectedSha, selectionOf } from '../context/selection.ts';
import { GitFailure } from '../git/failure.ts';
import type { GitTools } from '../git/git.ts';
import { FETCH } from '../git/refspecs.ts';
import { hasCommit } from '../git/repository.ts';
import type { Checkout } from '../records/record.ts';
import { pinnedHeadOf, type RunState } from '../records/run-state.ts';
import { fetchFromStore, type CommitToFetch } from '../snapshots/restore.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import { fetchMissingFiles } from './deepen.ts';
import { readRefNames, refNotFound } from './not-found.ts';
import { needsRepoConfig, readRepoConfig, type RepoConfigContext } from './repo-config.ts';

export type ResolveContext = GitTools & RepoConfigContext & Pick<RunContext, 'signal' | 'onWait' | 'origin'>;

/** The result of one attempt to resolve the selection. `head` is undefined if the selected ref is missing. */
export type ResolvedRef = Omit<Checkout, 'head'> & {
  head: string | undefined;
  /** When the fetch began, if the attempt made none of its own. */
  seenAt?: number;
};

interface Resolution {
  /** The checkout that gets the commit. */
  path: string;
  /** When the step first started. `timeouts.ref` counts from then. */
  startedAt: number;
  resolveRef: () => Promise<ResolvedRef>;
}

export const REF_POLL_MS = 1000;

/**
 * Decides which commit the launch runs on, and records it. A forge can send its event before the ref has moved, so a
 * ref that is missing or not at `expectSha` is fetched again until `timeouts.ref` has passed.
 */
export async function resolveCheckout(run: ResolveContext, store: SnapshotStore, resolution: Resolution) {
  const hasRefTimeout = milliseconds(run.state.request.timeouts.ref) > 0;
  const { seenAt, ...checkout } = await reportWait(
    awaitCommit(run, store, resolution),
    waitingFor(`${selectionOf(run.state).description} to be at the expected commit`, hasRefTimeout ? run : {}),
  );
  await run.state.update((record, runRecord) => {
    runRecord.refSeenAt = seenAt;
    // From here on, the work that the launch starts with is its own last snapshot.
    if (!record.checkout && record.start?.work) record.snapshot = { ...record.start.work.snapshot, runId: '' };
    record.checkout = checkout;
  });
  run.report.add({ branch: checkout.branch, base: checkout.base });
  return checkout;
}

async function awaitCommit(run: ResolveContext, store: SnapshotStore, resolution: Resolution) {
  const { path, startedAt, resolveRef } = resolution;
  const { state } = run;
  const repository = run.git.workTree(path);
  const pinned = pinnedHeadOf(state);
  for (;;) {
    const attemptedAt = Date.now();
    const { base, branch, head, seenAt = attemptedAt } = await resolveRef();
    const { checkout, repoConfig, start } = state.record;
    // A workspace that is recreated keeps the defaults that it had, and a rerun gets those of its original.
    const configCommit = (checkout && repoConfig?.commit) ?? start?.repoConfigCommit ?? base.commit;
    if (needsRepoConfig(state, configCommit)) {
      if (configCommit !== base.commit)
        await fetchRecordedCommit(run, store, { path, commit: configCommit, known: base.commit });
      await fetchMissingFiles(run, path, configCommit);
      await readRepoConfig(run, repository, configCommit);
    }
    const expected = expectedSha(state.request);
    if (pinned !== undefined) {
      if (!state.record.checkout && !pinned.startsWith(expected)) throw headMismatch(state, pinned);
      await fetchRecordedCommit(run, store, { path, commit: pinned, known: base.commit });
      return { branch, base, head: pinned, seenAt };
    }
    if (head?.startsWith(expected)) return { branch, base, head, seenAt };
    const deadline = startedAt + milliseconds(state.request.timeouts.ref);
    if (Date.now() >= deadline)
      throw head === undefined ? refNotFound(state, await readRefNames(repository)) : headMismatch(state, head);
    await sleep(Math.min(REF_POLL_MS, deadline - Date.now()), undefined, { signal: run.signal });
  }
}

async function fetchRecordedCommit(run: ResolveContext, store: SnapshotStore, wanted: CommitToFetch): Promise<void> {
  const { path, commit } = wanted;
  const { request } = run.state;
  const source = request.contribution?.sourceUrl;
  const from = source ?? request.repo;
  const repository = run.git.workTree(path);
  if ((await hasCommit(repository, commit)) || (await fetchFromStore(run, store, wanted))) return;
  try {
    await run.origin.fetch(repository, [...FETCH, '--', source ?? 'origin', commit], { from });
  } catch (error) {
    if (!(error instanceof GitFailure) || error.code === 'AUTH_FAILED') throw error;
    throw new LaunchFailure(
      'REF_NOT_FOUND',
      `The launch was on ${commit}, which can no longer be fetched from ${from}.`,
      {
        hint: 'Start a new launch on the commit that the ref is at now.',
        output: error.output,
      },
    );
  }
}

function headMismatch(state: RunState, head: string): LaunchFailure {
  const { from, rerunOf } = state.request;
  const source = state.record.start && (rerunOf ?? from);
  const selection = selectionOf(state);
  const description = source ? `the launch ${source}` : selection.isExplicit ? selection.description : 'the base';
  const hint = source
    ? 'Leave expectSha out.'
    : state.request.tag !== undefined
      ? "expectSha names the tag's commit, and not an annotated tag's own id. `git rev-parse 'TAG^{commit}'` prints it."
      : 'It may have been pushed to since: launch the new commit, or the old one with --commit (commit). If the ref lags behind its event, set timeouts.ref.';
  const message = `Expected ${expectedSha(state.request)}, but ${description} is at ${head}.`;
  return new LaunchFailure('HEAD_MISMATCH', message, { hint });
}
