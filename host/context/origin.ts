import { branchOfBase } from '../../contract/refs.ts';
import { isPullRequest } from '../../contract/request.ts';
import type { Environment } from '../../system/home.ts';
import { queryDefaultBranch } from '../cache/default-branch.ts';
import type { MirrorClient, Upstream } from '../cache/mirror.ts';
import type { MirrorCache, UseMirror } from '../cache/mirrors.ts';
import { checkoutRemoteAccess } from '../git/checkout-remote.ts';
import type { CallOptions, Git, Repository } from '../git/git.ts';
import { isRestricted } from '../records/record.ts';
import type { RunState } from '../records/run-state.ts';
import { pullRefsOf } from './selection.ts';

/** How a run reaches its repository's remote: directly from the workspace's machine, or relayed by the worker. */
export interface Origin {
  /** The URL that a prepare script clones. */
  cloneUrl: string;
  /** Updates origin's mirror on the workspace's machine, and keeps its files in place while `use` reads them. */
  withMirror: <T>(use: UseMirror<T>) => Promise<T>;
  /** Makes the next launch clone origin's mirror again. */
  invalidateMirror: () => Promise<void>;
  /** Runs a fetch command in a repository on the workspace's machine. */
  fetch: (repository: Repository, args: string[], options?: FetchOptions) => Promise<unknown>;
  /** Undefined if origin's HEAD is not on a branch that exists. */
  queryDefaultBranch: () => Promise<string | undefined>;
  hasBranches: () => Promise<boolean>;
  /** Makes origin's current state available to a script that is about to clone it. */
  updateForScripts: () => Promise<void>;
  /** Adds to a child's environment what its git needs to find origin. */
  addToEnvironment: (env: Environment) => Environment;
}

export interface FetchOptions extends CallOptions {
  /** The address that the command fetches from. Default: origin's. */
  from?: string;
}

/** Git on the client's machine contacts origin itself. */
export function directOrigin(mirrors: MirrorCache, client: MirrorClient, state: RunState): Origin {
  const { git } = client;
  const { repo } = state.request;
  const upstream = (): Upstream => ({
    kind: 'mirror',
    url: repo,
    name: repo,
    pullRefs: pullRefsOf(state.request),
    needsDefaultBranch: isBaseUnknown(state),
    credentialKey: credentialKeyOf(state, repo),
    ownRemote: ownRemoteOf(git, state),
  });
  return {
    cloneUrl: repo,
    withMirror: (use) => mirrors.withMirror(client, upstream(), use),
    invalidateMirror: () => mirrors.invalidate(client, repo),
    fetch: (repository, args, { from = repo, ...options } = {}) => repository.runRemote(from, args, options),
    queryDefaultBranch: () => queryDefaultBranch(git, repo),
    hasBranches: async () => (await git.standalone.runRemote(repo, ['ls-remote', '--heads', '--', repo])) !== '',
    updateForScripts: () => Promise.resolve(),
    addToEnvironment: (env) => env,
  };
}

function ownRemoteOf(git: Git, state: RunState): Upstream['ownRemote'] {
  const { record, request } = state;
  if (!record.ownRemote) return undefined;
  const { checkout, url, isPartial } = record.ownRemote;
  const base = request.base ?? request.defaultBranch;
  const branches = [base && branchOfBase(base), isPullRequest(request) ? undefined : request.branch];
  const named = [...branches.map((name) => name && `refs/heads/${name}`), request.tag && `refs/tags/${request.tag}`];
  return {
    isPartial,
    wanted: [pullRefsOf(request), ...named.flatMap((ref) => (ref ? [[{ remote: ref, local: ref }]] : []))],
    open: async () => ({
      url,
      name: `${url} (the remote of ${checkout})`,
      options: { access: await checkoutRemoteAccess(git, checkout) },
    }),
  };
}

function isBaseUnknown({ request, record, runRecord }: RunState): boolean {
  return (runRecord.base ?? record.checkout ?? request.base ?? request.defaultBranch) === undefined;
}

/** Equal for two runs exactly when they would fetch from `url` with the same rights, and so may share one fetch. */
export function credentialKeyOf(state: RunState, url: string, options?: CallOptions): string {
  const { record, runRecord, request, runId } = state;
  // The mode and the restriction decide a lease's rights, and the executor decides the machine's own logins.
  const rights = [runRecord.credentials, request.executor, request.repo, isRestricted(record, request), request.access];
  // Which other repositories a lease may read depends on the launch's own base, so those fetches are never shared.
  return JSON.stringify([...rights, url, options, url !== request.repo && runId]);
}
