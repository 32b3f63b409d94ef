import { setTimeout as sleep } from 'node:timers/promises';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { branchOfBase } from '../../contract/refs.ts';
import { spellingHint } from '../../contract/spelling.ts';
import { reportWait, waitingFor } from '../../system/waits.ts';
import type { RunContext } from '../context/run-context.ts';
import { expectedSha, selectionOf } from '../context/selection.ts';
import { GitFailure } from '../git/failure.ts';
import { hasCommit, type GitTools, type Repository } from '../git/git.ts';
import { FETCH } from '../git/refspecs.ts';
import type { Checkout } from '../records/record.ts';
import { userCheckoutOf, type RunState } from '../records/run-state.ts';
import { fetchFromStore, type CommitToFetch } from '../snapshots/restore.ts';
import type { SnapshotStore } from '../snapshots/store.ts';

export type ResolveContext = GitTools & Pick<RunContext, 'state' | 'report' | 'signal' | 'onWait' | 'origin'>;

/** The result of one attempt to resolve the selection. `head` is undefined if the selected ref is missing. */
export type ResolvedRef = Omit<Checkout, 'head'> & { head: string | undefined };

interface Resolution {
  /** The checkout that gets the commit. */
  path: string;
  /** When the step first started. `timeouts.ref` counts from then. */
  startedAt: number;
  resolveRef: () => Promise<ResolvedRef>;
}

const POLL_MS = 1000;

/**
 * Decides which commit the launch runs on, and records it. A forge can send its event before the ref has moved, so a
 * ref that is missing or not at `expectSha` is fetched again until `timeouts.ref` has passed.
 */
export async function resolveCheckout(run: ResolveContext, store: SnapshotStore, resolution: Resolution) {
  const hasRefTimeout = milliseconds(run.state.request.timeouts.ref) > 0;
  const checkout = await reportWait(
    awaitCommit(run, store, resolution),
    waitingFor(`${selectionOf(run.state).description} to be at the expected commit`, hasRefTimeout ? run : {}),
  );
  await run.state.update((record) => (record.checkout = checkout));
  run.report.add({ branch: checkout.branch, base: checkout.base });
  return checkout;
}

async function awaitCommit(run: ResolveContext, store: SnapshotStore, resolution: Resolution): Promise<Checkout> {
  const { path, startedAt, resolveRef } = resolution;
  const { request, record } = run.state;
  const deadline = startedAt + milliseconds(request.timeouts.ref);
  for (;;) {
    const { base, branch, head } = await resolveRef();
    // A launch that has had a checkout stays on that commit, wherever the ref has moved since.
    if (record.checkout) {
      await fetchRecordedCommit(run, store, { path, commit: record.checkout.head, known: base.commit });
      return { branch, base, head: record.checkout.head };
    }
    if (head?.startsWith(expectedSha(request))) return { branch, base, head };
    if (Date.now() >= deadline) throw head === undefined ? await refNotFound(run, path) : headMismatch(run.state, head);
    await sleep(Math.min(POLL_MS, deadline - Date.now()), undefined, { signal: run.signal });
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

async function refNotFound(run: ResolveContext, path: string): Promise<LaunchFailure> {
  const { request } = run.state;
  const { repo, pr, timeouts } = request;
  const { refs, description, from } = selectionOf(run.state);
  const waited = milliseconds(timeouts.ref) > 0 ? ` within ${timeouts.ref}` : '';
  if (from) {
    return new LaunchFailure('REF_NOT_FOUND', `${from} has no ${description}${waited}.`, {
      hint: "Check the contribution's sourceUrl and headBranch. Its author may have deleted the branch.",
    });
  }
  const isWorktree = userCheckoutOf(request) !== undefined;
  const likelyCause = pr === undefined && (await misspelledBranchHint(run.git.workTree(path), request.branch ?? ''));
  const hint =
    likelyCause ||
    `Check the ${pr === undefined ? 'name' : 'number'} and the repository. If it is brand new, --ref-timeout 30s (timeouts.ref) waits for it.`;
  const { ownRemote } = run.state.record;
  const remote = isWorktree ? `The origin of ${repo}` : ownRemote ? `${repo}, like its remote ${ownRemote.url},` : repo;
  const names = refs.map((ref) => ref.remote).join(' or ');
  return new LaunchFailure('REF_NOT_FOUND', `${remote} has no ${description}: ${names} was not found${waited}.`, {
    hint,
  });
}

async function misspelledBranchHint(repository: Repository, branch: string): Promise<string | undefined> {
  const names = await repository.run(['for-each-ref', '--format=%(refname:lstrip=3)', 'refs/remotes/origin']);
  const hint =
    names &&
    spellingHint(
      branchOfBase(branch),
      names.split('\n').filter((name) => name !== branch),
    );
  return hint.startsWith('Did') ? hint : undefined;
}

function headMismatch(state: RunState, head: string): LaunchFailure {
  const selection = selectionOf(state);
  const description = selection.isExplicit ? selection.description : 'the base';
  return new LaunchFailure(
    'HEAD_MISMATCH',
    `Expected ${expectedSha(state.request)}, but ${description} is at ${head}.`,
    {
      hint: 'It may have been pushed to since: launch the new commit. If the ref lags behind its event, set timeouts.ref.',
    },
  );
}
