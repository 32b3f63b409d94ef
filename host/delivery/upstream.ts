// An upstream commit is one that the agent merged or rebased on, and that is on a branch which the host itself finds:
// at origin, or in a worktree's checkout. The workspace's remote-tracking refs never count: the agent can write them.
import { join } from 'node:path';
import type { Allowance } from '../../contract/operations.ts';
import type { RunContext } from '../context/run-context.ts';
import { gitFoldersOf } from '../git/folders.ts';
import type { GitTools } from '../git/git.ts';
import { alternatesEnvironment, hasAllObjects, packFolderOf, packObjects } from '../git/objects.ts';
import { branchMapping, fetchArguments } from '../git/refspecs.ts';
import { readRefs, listRevisions, excluding } from '../git/repository.ts';
import { transferObjects } from '../git/transfer.ts';
import { checkoutOf, userCheckoutOf } from '../records/run-state.ts';
import type { WorkRecord } from '../records/work.ts';
import type { SnapshotStore } from '../snapshots/store.ts';
import type { StoreRepository } from '../snapshots/store-repository.ts';
import { launchCommitsOf, newest, readGraph, withoutDescendants } from './commit-graph.ts';
import { withReadAccess, type GrantBroker } from './host-access.ts';
import { readLocalTips } from './local-branches.ts';
import { withOriginScratch } from './remote.ts';

export interface Upstream {
  /** The newest upstream commits. None is an ancestor of another, or of the launch's head. */
  commits: string[];
  /** The same, counting only origin's branches. A push publishes any other. */
  onOrigin: string[];
}

type UpstreamContext = Pick<RunContext, 'state' | 'onHost' | 'signal' | 'reopen'>;

export interface UpstreamOptions {
  /** Also asks origin if a worktree's local branches already have every commit in question. */
  mustAskOrigin?: boolean;
  /** What the user has allowed. With `settings`, origin is reached with the checkout's settings as they are now. */
  allow?: Allowance[];
}

export async function findUpstream(
  broker: GrantBroker,
  run: UpstreamContext,
  store: SnapshotStore,
  { heads, ownCommits }: Pick<WorkRecord, 'heads' | 'ownCommits'>,
  { mustAskOrigin = false, allow }: UpstreamOptions = {},
): Promise<Upstream> {
  const { record, request } = run.state;
  const { head } = checkoutOf(run.state);
  if (heads.every((commit) => commit === head)) return { commits: [], onOrigin: [] };
  const range = [...heads, `^${head}`];
  const parentsOf = await readGraph(store.history.repository, range);
  const own = launchCommitsOf(record, { ownCommits });
  // With `dirty`, `head` holds the user's uncommitted work. A parent that descends from it would publish that.
  const candidates = withoutDescendants(request.dirty ? [head] : [], parentsOf).filter((commit) => !own.has(commit));
  if (candidates.length === 0) return { commits: [], onOrigin: [] };

  /** The candidates that these branch tips contain. `source` is the git directory that has the tips. */
  const containedIn: BranchSearch = async (source, tips) => {
    const repository = store.history.with({ env: alternatesEnvironment([source]) });
    const outside = new Set(await listRevisions(repository, [...range, ...excluding(tips)], ['--ignore-missing']));
    const found = candidates.filter((commit) => !outside.has(commit));
    await completeHistory(store.history, source, [...newest(found, parentsOf), `^${head}`]);
    return found;
  };
  const checkout = userCheckoutOf(request);
  const local = checkout === undefined ? [] : await searchLocalBranches(run, checkout, containedIn);
  const asksOrigin = record.origin !== undefined && (mustAskOrigin || local.length < candidates.length);
  const onOrigin = asksOrigin ? await searchOrigin(broker, run, store, containedIn, allow) : [];
  return { commits: newest([...local, ...onOrigin], parentsOf), onOrigin: newest(onOrigin, parentsOf) };
}

/** Copies blobs that origin's branches have into the store's staging repository. */
export async function fetchBlobs(broker: GrantBroker, run: UpstreamContext, store: SnapshotStore, ids: string[]) {
  await searchOrigin(broker, run, store, async (source) => {
    await transferObjects(store.onHost, store.staging, ids, { env: alternatesEnvironment([source]) });
    return ids;
  });
}

type BranchSearch = (source: string, tips: string[]) => Promise<string[]>;

/** Fetches origin's branches on the worker's host, and passes them to `search`. */
function searchOrigin(
  broker: GrantBroker,
  run: UpstreamContext,
  store: SnapshotStore,
  search: BranchSearch,
  allow: Allowance[] = [],
) {
  const { record, request } = run.state;
  return withReadAccess(broker, run, record.origin, (onHost) =>
    userCheckoutOf(request) === undefined
      ? searchMirror(onHost, search)
      : searchCheckoutOrigin(onHost, search, store, allow),
  );
}

function searchMirror({ origin }: Pick<RunContext, 'origin'>, containedIn: BranchSearch): Promise<string[]> {
  return origin.withMirror(({ path, refs }) =>
    containedIn(
      path,
      [...refs].flatMap(([ref, commit]) => (ref.startsWith('refs/heads/') ? [commit] : [])),
    ),
  );
}

async function searchLocalBranches({ state, onHost }: UpstreamContext, checkout: string, containedIn: BranchSearch) {
  const folders = await gitFoldersOf(onHost.machine, checkout);
  return folders ? containedIn(folders.common, await readLocalTips(onHost.git, state, checkout)) : [];
}

/** A worktree has no mirror. Its origin is fetched into a scratch repository, which changes no ref of the user's. */
function searchCheckoutOrigin(
  run: GitTools & Pick<RunContext, 'state'>,
  containedIn: BranchSearch,
  store: SnapshotStore,
  allow: Allowance[],
) {
  return withOriginScratch(run, store, allow, async (scratch, remote) => {
    if (!remote) return [];
    const { name, repository } = remote;
    await repository.runRemote(name, fetchArguments('origin', [branchMapping('')]));
    return containedIn(scratch.gitDir, [...(await readRefs(repository, ['refs/remotes/origin'])).values()]);
  });
}

/** A partial clone lacks older files of the commits that it merged. They are copied from `source`. */
async function completeHistory(history: StoreRepository, source: string, revisions: string[]): Promise<void> {
  if (await hasAllObjects(history.repository, revisions)) return;
  const options = { env: alternatesEnvironment([source]), allowMissing: true };
  await packObjects(history.repository, join(packFolderOf(history.gitDir), 'pack'), revisions, options);
}

/** The upstream commits of captured work: those that were found when it was captured, or else those found now. */
export async function upstreamOf(
  broker: GrantBroker,
  run: Pick<RunContext, 'state' | 'onHost' | 'signal' | 'reopen'>,
  store: SnapshotStore,
  work: WorkRecord | undefined,
  options?: UpstreamOptions,
): Promise<string[]> {
  if (!work) return [];
  return work.upstream ?? (await findUpstream(broker, run, store, work, options)).commits;
}
