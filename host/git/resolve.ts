import { setTimeout as sleep } from 'node:timers/promises';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure } from '../../contract/failure.ts';
import { localPath, withoutUser } from '../../contract/repo.ts';
import type { Base } from '../../contract/result.ts';
import { shellWord } from '../../contract/text.ts';
import type { Checkout } from '../records/record.ts';
import type { Run } from '../runs/run.ts';
import { baseNotFound } from './base.ts';
import { GitFailure } from './failure.ts';
import { hasCommit, readRefs, type Repository } from './git.ts';
import { branchSource, FETCH, fetchArguments, selectionOf, type Selection } from './selection.ts';

const POLL_MS = 1000;

/**
 * Asks origin for the base and the selection, and settles which commit the launch is to run on. A forge can send its
 * event before the ref has moved, so a missing or different ref is asked for again until `timeouts.ref` is over.
 */
export async function resolveCheckout(run: Run, repository: Repository, startedAt: number): Promise<Checkout> {
  const { request, record, signal } = run;
  const selection = selectionOf(run.id, request);
  const deadline = startedAt + milliseconds(request.timeouts.ref);
  for (;;) {
    const { base, head } = await look(run, repository, selection);
    if (record.checkout)
      return { ...record.checkout, base, head: await fetchRecorded(run, repository, record.checkout.head) };
    if (head?.startsWith(request.expectSha ?? '')) return { branch: selection.branch, head, base };
    if (Date.now() >= deadline)
      throw head === undefined ? await refNotFound(run, selection) : mismatch(run, selection, head);
    await sleep(Math.min(POLL_MS, deadline - Date.now()), undefined, { signal });
  }
}

async function look({ request, own }: Run, repository: Repository, selection: Selection) {
  const branch = own.base ?? '';
  const baseSource = branchSource(branch);
  const sources = [baseSource, ...selection.sources];
  await repository.reach(request.repo, fetchArguments('origin', sources));

  const localBranch = `refs/heads/${selection.branch}`;
  const shortRef = `origin/${branch}`;
  const namesakes = [`refs/heads/${shortRef}`, `refs/tags/${shortRef}`];
  const refs = await readRefs(repository, [...sources.map(({ local }) => local), localBranch, ...namesakes]);
  const commit = refs.get(baseSource.local);
  if (commit === undefined) throw baseNotFound(request.repo, branch);
  // Git would take `origin/main` for a tag or a local branch of that name first.
  const isShadowed = namesakes.some((ref) => refs.has(ref) || ref === localBranch);
  const base: Base = { ref: isShadowed ? baseSource.local : shortRef, branch, commit };

  const selected = selection.sources.map(({ local }) => refs.get(local)).find(Boolean);
  return { base, head: selection.isChosen ? selected : (refs.get(localBranch) ?? selected ?? commit) };
}

/** A launch that had a checkout stays on its commit, wherever the ref has gone since. */
async function fetchRecorded({ request }: Run, repository: Repository, head: string): Promise<string> {
  if (await hasCommit(repository, head)) return head;
  try {
    await repository.reach(request.repo, [...FETCH, 'origin', head]);
    return head;
  } catch (error) {
    if (!(error instanceof GitFailure) || error.code === 'AUTH_FAILED') throw error;
    throw new LaunchFailure('REF_NOT_FOUND', `The launch was on ${head}, which ${request.repo} no longer gives out.`, {
      hint: 'Start a new launch on what the ref holds now.',
      output: error.output,
    });
  }
}

async function refNotFound({ request, git }: Run, { sources, description }: Selection): Promise<LaunchFailure> {
  const { repo, pr, timeouts } = request;
  const waited = milliseconds(timeouts.ref) > 0 ? ` within ${timeouts.ref}` : '';
  const path = pr === undefined ? undefined : localPath(repo);
  const forge = path === undefined ? undefined : await git.checkout(path).ask(['config', '--get', 'remote.origin.url']);
  const hint = forge
    ? `That is a checkout, and pull requests are kept on the forge: try --repo ${shellWord(withoutUser(forge))}.`
    : `Check the ${pr === undefined ? 'name' : 'number'} and the repository. If it is brand new, --ref-timeout 30s (timeouts.ref) waits for it.`;
  const refs = sources.map(({ remote }) => remote).join(' or ');
  return new LaunchFailure('REF_NOT_FOUND', `${repo} has no ${description}: ${refs} was not found${waited}.`, { hint });
}

function mismatch({ request }: Run, { description }: Selection, head: string): LaunchFailure {
  return new LaunchFailure('HEAD_MISMATCH', `Expected ${request.expectSha ?? ''}, but ${description} is at ${head}.`, {
    hint: 'It may have been pushed to since: launch the new commit. If the ref lags behind its event, set timeouts.ref.',
  });
}
