// Fetching into the user's checkout. A fetch can stall for minutes, so it never holds the checkout's lock.
import { setTimeout as sleep } from 'node:timers/promises';
import { readFetchedRefs, type FetchedRefs } from '../checkout/fetch-selection.ts';
import type { Origin } from '../context/origin.ts';
import type { RunContext } from '../context/run-context.ts';
import type { Selection } from '../context/selection.ts';
import { GitFailure } from '../git/failure.ts';
import { readRefs, type Repository } from '../git/git.ts';
import { branchMapping, fetchArguments } from '../git/refspecs.ts';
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
  const all = [branchMapping(baseBranch), ...selection.refs].map(({ remote, local }, index) => ({
    remote,
    local: `${prefix}/${index}/tip`,
    lasting: local,
  }));
  const { from } = selection;
  try {
    await origin.fetch(repository, fetchArguments('origin', from ? all.slice(0, 1) : all));
    if (from) await origin.fetch(repository, fetchArguments(from, all.slice(1)), { from });
    const fetched = await readRefs(repository, [prefix]);
    const [commit, ...selected] = all.map(({ local }) => fetched.get(local));
    const { base } = await repo.withLock(async () => {
      for (const { local, lasting } of all) if (fetched.has(local)) await forceRef(repository, lasting, local);
      return readFetchedRefs(repository, baseBranch, selection);
    });

    const refs = { selected: selected.find(Boolean), local: undefined };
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
