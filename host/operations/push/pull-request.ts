import { LaunchFailure } from '../../../contract/failure.ts';
import { toHttpRepository } from '../../../contract/forge.ts';
import type { Pushed } from '../../../contract/operations.ts';
import type { RunContext } from '../../context/run-context.ts';
import { isForgeUnavailable } from '../../credentials/github.ts';
import { findFirst, type NewPullRequest, type PullRequest } from '../../forges/forge.ts';
import {
  FORGE_KIND_HINT,
  NO_FORGE_HINT,
  isDenied,
  openForge,
  type ForgeDependencies,
  type OpenForge,
} from '../../forges/open.ts';
import { FORGE_HINT } from '../../git/refusal.ts';
import { checkoutOf } from '../../records/run-state.ts';
import { pushRefused, type PushDestination } from './destination.ts';

export type FoundPullRequest = NonNullable<Pushed['pullRequest']> & Pick<PullRequest, 'body'>;

export interface PullRequests {
  forge: OpenForge;
  /** Throws unless the host has the forge's API, and accepts the token. Call it before the push. */
  check: () => Promise<void>;
  /** The first of the branch's pull requests, in any state, that has this text. */
  findWith: (text: string) => Promise<PullRequest | undefined>;
  findOrOpen: (draft: Pick<NewPullRequest, 'title' | 'body' | 'draft'>) => Promise<FoundPullRequest>;
}

/** The calls with which `push` and `publish` find or open the pull request of a branch. */
export async function pullRequestsOf(
  dependencies: ForgeDependencies,
  run: Pick<RunContext, 'state' | 'auth' | 'signal' | 'machine'>,
  { remote, branch }: PushDestination,
): Promise<PullRequests> {
  const { state, signal } = run;
  const [forge, source] = [await openForge(dependencies, run), toHttpRepository(remote)];
  if (!forge || !source) {
    const problem = `${state.record.origin ?? remote} is not the address of a repository on a forge, so it has no pull requests.`;
    throw pushRefused(problem, `Push without one. ${NO_FORGE_HINT}`);
  }
  const { host, name, explain } = forge;
  const head = { path: source.path, branch };
  const findOpen = async () => {
    const open = await findFirst(forge.listPullRequests(head, 'open'));
    return open && { ...open, isNew: false };
  };

  return {
    forge,
    async check() {
      await findOpen().catch((error: unknown) => {
        signal.throwIfAborted();
        if (error instanceof LaunchFailure) throw error;
        const message = `The API of ${host} did not list the pull requests: ${explain(error)} Nothing was pushed.`;
        if (isForgeUnavailable(error)) throw new LaunchFailure('FORGE_UNAVAILABLE', message, { hint: FORGE_HINT });
        const hint = `Check that the token may read and write pull requests. Slipway took ${host} for ${name}. ${FORGE_KIND_HINT}`;
        if (isDenied(error)) throw new LaunchFailure('AUTH_FAILED', message, { hint });
        throw pushRefused(`${host} does not have ${name}'s API.`, FORGE_KIND_HINT);
      });
    },

    findWith: (text) => findFirst(forge.listPullRequests(head, 'all'), ({ body }) => body.includes(text)),

    async findOrOpen(draft) {
      try {
        const open = await findOpen();
        if (open) return open;
        if (state.request.contribution)
          throw new Error("the contribution's pull request is not open, and Slipway does not open a second one");
        return {
          ...(await forge.openPullRequest({ ...draft, head, base: checkoutOf(state).base.branch })),
          isNew: true,
        };
      } catch (error) {
        signal.throwIfAborted();
        // Someone may have opened it between the two calls, or only the answer was lost.
        const found = await findOpen().catch(() => undefined);
        if (found) return found;
        const message = `The work is pushed, but no pull request was opened: ${explain(error)}`;
        throw new LaunchFailure(isDenied(error) ? 'AUTH_FAILED' : 'PUSH_FAILED', message);
      }
    },
  };
}
