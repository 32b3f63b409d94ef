import { join } from 'node:path';
import { localPath } from '../../contract/repo.ts';
import type { Home } from '../../system/home.ts';
import { createKeyedMutex, type KeyedMutex } from '../../system/keyed-mutex.ts';
import { waitingFor } from '../../system/waits.ts';
import type { RunContext, WorkspaceTools } from '../context/run-context.ts';
import type { Git, GitTools } from '../git/git.ts';
import { newLfsObjects } from '../git/lfs.ts';
import { hasCommit, excluding } from '../git/repository.ts';
import { addShallowCommits, readShallowCommits } from '../git/shallow.ts';
import { transferLfsFiles, transferObjects } from '../git/transfer.ts';
import { checkoutOf } from '../records/run-state.ts';
import { copyHistory, type HistorySources } from './copy-history.ts';
import { repairStore } from './repair.ts';
import { linkMirror, readSharedHistory } from './share-history.ts';
import { openStoreRepository, type StoreRepository } from './store-repository.ts';

/**
 * One run's access to its repository's snapshot store. The store is separate from mirrors and workspaces, so that no
 * clone inherits another launch's work.
 */
export interface SnapshotStore {
  /** The store itself, on the worker's host. */
  onHost: StoreRepository;
  /** Where the workspace's files are first written. On a remote machine, that is a temporary store there. */
  staging: StoreRepository;
  /**
   * The commits that the workspace had beyond the launch's head, on the worker's host. This repository reads the
   * store's objects, exists only once there are such commits, and is removed with the launch.
   */
  history: StoreRepository;
  /** Puts the launch's head and its history into both stores. Only missing objects are copied. */
  saveHead: () => Promise<void>;
  /**
   * Makes sure that `onHost` has a tree that was written to `staging`, with its LFS objects. `saved` is an earlier tree
   * that both have, whose files are not copied again.
   */
  saveTree: (tree: string, saved?: string) => Promise<void>;
  /** Makes sure that `staging` has the LFS objects that a snapshot adds to the launch's head. */
  stageLfsObjects: (snapshot: string) => Promise<void>;
  /** Sets aside whatever is damaged in the store on the host. Returns the folder that it went to, if there was any. */
  repair: () => Promise<string | undefined>;
  /** Runs work that may need objects which no ref reaches yet. `gc` keeps those that are written meanwhile. */
  whileInUse: <T>(work: () => Promise<T>) => Promise<T>;
  /** Serialises work on one file of the launch, by its path. */
  withLock: <T>(path: string, work: () => Promise<T>) => Promise<T>;
}

export interface SnapshotStores {
  /** `paths` replaces the repositories that are written to. */
  open: (run: StoreContext, paths?: Record<'onHost' | 'staging' | 'history', string>) => SnapshotStore;
  /** When the oldest work that is now using the store at this path began. */
  inUseSince: (path: string) => number;
  /** Serialises the writers of one store, by its path. */
  withLock: KeyedMutex;
}

export type StoreContext = WorkspaceTools &
  Pick<RunContext, 'state' | 'signal' | 'onWait' | 'location' | 'onHost' | 'sharedHistory' | 'origin'>;
type Transfers = Pick<SnapshotStore, 'staging' | 'saveHead' | 'saveTree' | 'stageLfsObjects'>;

export function createSnapshotStores(home: Home): SnapshotStores {
  const mutex = createKeyedMutex();
  const uses = new Set<{ path: string; since: number }>();

  const open: SnapshotStores['open'] = (run, paths) => {
    const {
      id,
      request: { repo },
    } = run.state;
    const isRemote = run.location.link !== undefined;
    const withLock: SnapshotStore['withLock'] = (path, work) =>
      mutex(path, work, waitingFor('the snapshot store', run));
    const openAt = (tools: GitTools, path: string) => openStoreRepository(tools, path, (work) => withLock(path, work));
    const onHost = openAt(run.onHost, paths?.onHost ?? home.snapshotStore(repo));
    const sourcesOnHost = (): HistorySources => ({
      checkouts: [isRemote ? undefined : run.workspace, localPath(repo)].filter((path) => path !== undefined),
      mirror: home.mirror(repo),
    });
    async function renewMirror(): Promise<void> {
      await run.origin.invalidateMirror();
      await run.origin
        .withMirror(() => Promise.resolve())
        .catch(() => {
          run.signal.throwIfAborted();
        });
    }
    const transfers = isRemote
      ? viaStaging(run, onHost, openAt(run, paths?.staging ?? run.location.snapshotStore(repo)), home.mirror(repo))
      : inPlace(run, onHost, sourcesOnHost);
    return {
      ...transfers,
      onHost,
      history: openAt(run.onHost, paths?.history ?? home.history(id)),
      withLock,
      repair: () =>
        withLock(onHost.gitDir, () =>
          repairStore(run.onHost.git, onHost, { ...sourcesOnHost(), renewMirror }, checkoutOf(run.state).head),
        ),
      whileInUse(work) {
        const use = { path: onHost.gitDir, since: Date.now() };
        uses.add(use);
        return work().finally(() => uses.delete(use));
      },
    };
  };

  return {
    open,
    withLock: mutex,
    inUseSince: (path) => Math.min(...[...uses].flatMap((use) => (use.path === path ? [use.since] : []))),
  };
}

async function linkOrCopyHistory(
  git: Git,
  store: StoreRepository,
  sources: HistorySources,
  { head, present }: { head: string; present: string[] },
) {
  const isLinked = present.length === 0 && (await linkMirror(git, store, sources.mirror, head));
  if (!isLinked) await copyHistory(store, sources, head, present);
}

/** For a workspace on the worker's host, which writes straight into the store. */
function inPlace({ state, git }: StoreContext, store: StoreRepository, sources: () => HistorySources): Transfers {
  return {
    staging: store,
    saveHead() {
      const { head } = checkoutOf(state);
      return store.pinHead(state.id, head, (present) => linkOrCopyHistory(git, store, sources(), { head, present }));
    },
    saveTree: () => Promise.resolve(),
    stageLfsObjects: () => Promise.resolve(),
  };
}

/** For a workspace on a remote machine. */
function viaStaging(
  run: StoreContext,
  onHost: StoreRepository,
  staging: StoreRepository,
  hostMirror: string,
): Transfers {
  const { state, location } = run;

  async function copyHistoryToStaging(head: string, present: string[]): Promise<void> {
    const shared = await run.sharedHistory.find();
    if (shared !== undefined && (await readSharedHistory(staging, shared, join(run.workspace, '.git'), head))) return;
    await copyHistory(
      staging,
      { checkouts: [run.workspace], mirror: location.mirror(state.request.repo) },
      head,
      present,
    );
  }

  async function copyHistoryToHost(head: string, present: string[]): Promise<void> {
    // The host's own mirror usually has the commit, which saves a transfer.
    if (await hasCommit(run.onHost.git.bare(hostMirror), head))
      return linkOrCopyHistory(run.onHost.git, onHost, { checkouts: [], mirror: hostMirror }, { head, present });
    const input = present.map((commit) => `${commit}\n`).join('');
    const listing = await staging.repository.run(['cat-file', '--batch-check'], { input });
    const shared = listing.match(/^[\da-f]+(?= commit)/gm) ?? [];
    await transferObjects(staging, onHost, [head, ...excluding(shared)]);
    await addShallowCommits(onHost.machine, onHost.gitDir, await readShallowCommits(staging.machine, staging.gitDir));
  }

  return {
    staging,
    async saveHead() {
      const { head } = checkoutOf(state);
      await staging.pinHead(state.id, head, (present) => copyHistoryToStaging(head, present));
      await onHost.pinHead(state.id, head, (present) => copyHistoryToHost(head, present));
    },
    async saveTree(tree, saved) {
      const { head } = checkoutOf(state);
      const revisions = [tree, `^${head}^{tree}`];
      await transferObjects(staging, onHost, saved === undefined ? revisions : [...revisions, `^${saved}`]);
      // This fails if the remote machine has left out any object of the tree.
      await onHost.repository.run(['rev-list', '--objects', '--quiet', ...revisions]);
      if (await staging.machine.kindOf(join(staging.gitDir, 'lfs/objects')))
        await transferLfsFiles(staging, onHost, await newLfsObjects(onHost.repository, head, tree));
    },
    async stageLfsObjects(snapshot) {
      const { head } = checkoutOf(state);
      await staging.ensure(head);
      await transferLfsFiles(onHost, staging, await newLfsObjects(onHost.repository, head, snapshot));
    },
  };
}
