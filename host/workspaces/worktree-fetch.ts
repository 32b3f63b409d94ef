// Fetching into the user's checkout. A fetch can stall for minutes, so it never holds the checkout's lock.
import { setTimeout as sleep } from 'node:timers/promises';
import { fetchMappings, readFetchedRefs, type FetchedRefs } from '../checkout/fetch-selection.ts';
import { findSelectedCommit } from '../checkout/find-commit.ts';
import type { Origin } from '../context/origin.ts';
import type { RunContext } from '../context/run-context.ts';
import type { Selection } from '../context/selection.ts';
import { GitFailure } from '../git/failure.ts';
import type { Repository } from '../git/git.ts';
import { branchMapping, type RefMapping } from '../git/refspecs.ts';
import { readRefs } from '../git/repository.ts';
import type { UserRepository } from '../worktrees/repository.ts';

/** How a fetch fails if another git is adding a worktree, or deepening the history, at that moment. */
const LOST_RACE = /bad object (?:main-worktree|worktrees)\/|shallow\.lock|shallow file has changed/;
const [MAX_ATTEMPTS, PAUSE_MS] = [20, 100];

/** Makes fetches cope with a repository that other gits use meanwhile, and that may have refs to missing commits. */
export function inSharedRepository(origin: Origin): Origin {
  return {
    ...origin,
    async fetch(repository, args, options) {
      for (let attempt = 1; ; attempt++) {
        try {
          return await origin.fetch(repository, args, { ...options, env: { GIT_REF_PARANOIA: '0' } });
        } catch (error) {
          if (attempt === MAX_ATTEMPTS || !(error instanceof GitFailure && LOST_RACE.test(error.output ?? '')))
            throw error;
          await sleep(PAUSE_MS);
        }
      }
    },
  };
}

/**
 * Fetches the base and the selection into refs that only this run uses, so that no state of the checkout's own refs can
 * fail the fetch. Then it updates those refs, where that is possible.
 */
export async function fetchIntoCheckout(
  { state, origin, report }: Pick<RunContext, 'state' | 'origin' | 'report'>,
  repo: UserRepository,
  baseBranch: string,
  selection: Selection,
): Promise<FetchedRefs> {
  const { repository } = repo;
  const prefix = `refs/slipway/fetching/${state.runId}`;
  const toPrivateRef = ({ remote, local }: RefMapping, index: number) => ({
    remote,
    local: `${prefix}/${index}/${remote.endsWith('/') ? '' : 'tip'}`,
    lasting: local,
  });
  const baseRef = toPrivateRef(branchMapping(baseBranch), selection.refs.length);
  const privateSelection = { ...selection, refs: selection.refs.map(toPrivateRef) };
  try {
    await fetchMappings(origin, repository, baseRef, privateSelection);
    const fetched = await readRefs(repository, [prefix]);
    const commit = fetched.get(baseRef.local);
    const { base } = await repo.withLock(async () => {
      // The user's own tags stay as they are.
      for (const { local, lasting } of [baseRef, ...privateSelection.refs])
        if (fetched.has(local) && !lasting.startsWith('refs/tags/')) await forceRef(repository, lasting, local);
      return readFetchedRefs(repository, baseBranch, { ...selection, refs: [] });
    });

    const refs = { selected: await findSelectedCommit(repository, privateSelection, fetched), local: undefined };
    if (commit === undefined || base?.commit === commit)
      return { ...refs, base: commit === undefined ? undefined : base };
    report.warn(
      `origin/${baseBranch} could not be updated in ${repo.path}, so the base is named by its commit. \`git fetch\` there shows why.`,
    );
    return { ...refs, base: { ref: commit, branch: baseBranch, commit } };
  } finally {
    // Also after a stop.
    await deleteRefs(repo.git.with({ signal: undefined }).workTree(repo.path), (ref) => ref.startsWith(prefix), prefix);
  }
}

/** Sets a ref if git can. A branch that origin has deleted may be in its way, as `a` is for `a/b`, and is pruned. */
async function forceRef(repository: Repository, ref: string, target: string): Promise<void> {
  const update = () => repository.runIgnoringFailure(['update-ref', '--no-deref', '-m', 'slipway: fetch', ref, target]);
  if ((await update()) !== undefined) return;
  const isInTheWay = (other: string) => other.startsWith(`${ref}/`) || ref.startsWith(`${other}/`);
  await deleteRefs(repository, isInTheWay, 'refs/remotes/origin');
  await update();
}

async function deleteRefs(repository: Repository, shouldDelete: (ref: string) => boolean, folder: string) {
  const refs =
    (await repository.runIgnoringFailure(['for-each-ref', '--format=%(refname)', folder]))?.split('\n') ?? [];
  const input = refs
    .filter(shouldDelete)
    .map((ref) => `delete ${ref}\n`)
    .join('');
  if (input !== '') await repository.runIgnoringFailure(['update-ref', '--no-deref', '--stdin'], { input });
}
