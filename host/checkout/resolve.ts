import { setTimeout as sleep } from 'node:timers/promises';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { branchOfBase } from '../../contract/refs.ts';
import { spellingHint } from '../../contract/spelling.ts';
import { localPath, withoutUser } from '../../contract/repo.ts';
import type { Base } from '../../contract/result.ts';
import { shellWord } from '../../contract/text.ts';
import type { Checkout } from '../records/record.ts';
import type { Run } from '../context/run-context.ts';
import { fetchFromStore } from '../snapshots/restore.ts';
import { GitFailure } from '../git/failure.ts';
import { hasCommit, readRefs, type Repository } from '../git/git.ts';
import { branchSource, expectedSha, FETCH, fetchArguments, selectionOf, type Selection } from '../context/selection.ts';

const POLL_MS = 1000;

/** What one look found. `head` is absent where the selection is missing. */
export type Sighting = Omit<Checkout, 'head'> & { head: string | undefined };

/**
 * Settles which commit the launch is to run on, in the repository at `path`, and records it. A forge can send its event
 * before the ref has moved, so a missing or different ref is looked for again until `timeouts.ref` is over.
 */
export async function settleCheckout(
  run: Run,
  path: string,
  startedAt: number,
  look: () => Promise<Sighting>,
): Promise<Checkout> {
  const checkout = await awaitCommit(run, path, startedAt, look);
  await run.update((record) => (record.checkout = checkout));
  run.found({ branch: checkout.branch, base: checkout.base });
  return checkout;
}

async function awaitCommit(
  run: Run,
  path: string,
  startedAt: number,
  look: () => Promise<Sighting>,
): Promise<Checkout> {
  const { request, record, signal } = run;
  const selection = selectionOf(run.id, request);
  const deadline = startedAt + milliseconds(request.timeouts.ref);
  for (;;) {
    const { base, branch, head } = await look();
    if (record.checkout) return { branch, base, head: await fetchRecorded(run, path, record.checkout.head, base) };
    if (head?.startsWith(expectedSha(request))) return { branch, base, head };
    if (Date.now() >= deadline)
      throw head === undefined ? await refNotFound(run, path, selection) : mismatch(run, selection, head);
    await sleep(Math.min(POLL_MS, deadline - Date.now()), undefined, { signal });
  }
}

/** Fetches the base and the selection, and says where each is now, and the selection's local branch. */
export async function lookAtOrigin({ request }: Run, repository: Repository, branch: string, selection: Selection) {
  const { from, sources } = selection;
  await repository.reach(request.repo, fetchArguments('origin', [branchSource(branch), ...(from ? [] : sources)]));
  if (from) await repository.reach(from, fetchArguments(from, sources));
  return readFetched(repository, branch, selection);
}

/** The same, as the last fetch left them. */
export async function readFetched(repository: Repository, branch: string, selection: Selection) {
  const baseSource = branchSource(branch);
  const sources = [baseSource, ...selection.sources];
  const localBranch = `refs/heads/${selection.branch}`;
  const shortRef = `origin/${branch}`;
  const namesakes = [`refs/heads/${shortRef}`, `refs/tags/${shortRef}`];
  const refs = await readRefs(repository, [...sources.map(({ local }) => local), localBranch, ...namesakes]);
  const commit = branch === 'HEAD' ? undefined : refs.get(baseSource.local);
  // Git would take `origin/main` for a tag or a local branch of that name first.
  const isShadowed = namesakes.some((ref) => refs.has(ref) || ref === localBranch);
  return {
    base: commit === undefined ? undefined : { ref: isShadowed ? baseSource.local : shortRef, branch, commit },
    selected: selection.sources.map(({ local }) => refs.get(local)).find(Boolean),
    local: refs.get(localBranch),
  };
}

/** A launch that had a checkout stays on its commit, wherever the ref has gone since. */
async function fetchRecorded(run: Run, path: string, head: string, base: Base): Promise<string> {
  const source = run.request.contribution?.sourceUrl;
  const repo = source ?? run.request.repo;
  const repository = run.git.checkout(path);
  if ((await hasCommit(repository, head)) || (await fetchFromStore(run, path, head, base.commit))) return head;
  try {
    await repository.reach(repo, [...FETCH, '--', source ?? 'origin', head]);
    return head;
  } catch (error) {
    if (!(error instanceof GitFailure) || error.code === 'AUTH_FAILED') throw error;
    throw new LaunchFailure('REF_NOT_FOUND', `The launch was on ${head}, which ${repo} no longer gives out.`, {
      hint: 'Start a new launch on what the ref holds now.',
      output: error.output,
    });
  }
}

async function refNotFound(
  { request, git, onHost }: Run,
  where: string,
  { sources, description, from }: Selection,
): Promise<LaunchFailure> {
  const { repo, pr, timeouts } = request;
  const waited = milliseconds(timeouts.ref) > 0 ? ` within ${timeouts.ref}` : '';
  if (from) {
    return new LaunchFailure('REF_NOT_FOUND', `${from} has no ${description}${waited}.`, {
      hint: "Check the contribution's sourceUrl and headBranch. Its author may have deleted the branch.",
    });
  }
  const path = pr === undefined || request.executor === 'worktree' ? undefined : localPath(repo);
  const forge =
    path === undefined ? undefined : await onHost.git.checkout(path).ask(['config', '--get', 'remote.origin.url']);
  const names =
    pr === undefined
      ? await git.checkout(where).run(['for-each-ref', '--format=%(refname:lstrip=3)', 'refs/remotes/origin'])
      : '';
  const spelling = names && spellingHint(branchOfBase(request.branch ?? ''), names.split('\n'));
  const hint = spelling.startsWith('Did')
    ? spelling
    : forge
      ? `That is a checkout, and pull requests are kept on the forge: try --repo ${shellWord(withoutUser(forge))}.`
      : `Check the ${pr === undefined ? 'name' : 'number'} and the repository. If it is brand new, --ref-timeout 30s (timeouts.ref) waits for it.`;
  const place = request.executor === 'worktree' ? `The origin of ${repo}` : repo;
  const refs = sources.map(({ remote }) => remote).join(' or ');
  return new LaunchFailure('REF_NOT_FOUND', `${place} has no ${description}: ${refs} was not found${waited}.`, {
    hint,
  });
}

function mismatch({ request }: Run, selection: Selection, head: string): LaunchFailure {
  const description = selection.isChosen ? selection.description : 'the base';
  return new LaunchFailure('HEAD_MISMATCH', `Expected ${expectedSha(request)}, but ${description} is at ${head}.`, {
    hint: 'It may have been pushed to since: launch the new commit. If the ref lags behind its event, set timeouts.ref.',
  });
}
