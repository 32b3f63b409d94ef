import { join } from 'node:path';
import { localPath } from '../../contract/repo.ts';
import type { Home } from '../../system/home.ts';
import { createKeyedMutex, type KeyedMutex } from '../../system/keyed-mutex.ts';
import type { RunContext, WorkspaceTools } from '../context/run-context.ts';
import { GitFailure } from '../git/failure.ts';
import { gitFoldersOf } from '../git/folders.ts';
import { hasCommit, type GitTools } from '../git/git.ts';
import { newLfsObjects } from '../git/lfs.ts';
import { importObjects } from '../git/objects.ts';
import { addShallowCommits, readShallowCommits } from '../git/shallow.ts';
import { transferLfsFiles, transferObjects } from '../git/transfer.ts';
import { checkoutOf } from '../records/run-state.ts';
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
  /** Makes sure that `onHost` has a tree that was written to `staging`, with its LFS objects. */
  saveTree: (tree: string) => Promise<void>;
  /** Makes sure that `staging` has the LFS objects that a snapshot adds to the launch's head. */
  stageLfsObjects: (snapshot: string) => Promise<void>;
  /** Serialises work on one file of the launch, by its path. */
  withLock: <T>(path: string, work: () => Promise<T>) => Promise<T>;
}

export interface SnapshotStores {
  open: (run: StoreContext) => SnapshotStore;
  /** Serialises the writers of one store, by its path. */
  withLock: KeyedMutex;
}

type StoreContext = WorkspaceTools & Pick<RunContext, 'state' | 'signal' | 'location' | 'onHost'>;
type Transfers = Omit<SnapshotStore, 'onHost' | 'history' | 'withLock'>;

export function createSnapshotStores(home: Home): SnapshotStores {
  const mutex = createKeyedMutex();
  return {
    withLock: mutex,
    open(run) {
      const { repo } = run.state.request;
      const withLock: SnapshotStore['withLock'] = (path, work) => mutex(path, work, run.signal);
      const openAt = (tools: GitTools, path: string) =>
        openStoreRepository(tools, path, (work) => withLock(path, work));
      const onHost = openAt(run.onHost, home.snapshotStore(repo));
      const transfers = run.location.link
        ? viaStaging(run, onHost, openAt(run, run.location.snapshotStore(repo)), home.mirror(repo))
        : inPlace(run, onHost);
      const history = openAt(run.onHost, join(home.launch(run.state.id), 'history.git'));
      return { ...transfers, onHost, history, withLock };
    },
  };
}

/** For a workspace on the worker's host, which writes straight into the store. */
function inPlace(run: StoreContext, store: StoreRepository): Transfers {
  const { state, location } = run;
  const { repo } = state.request;
  return {
    staging: store,
    saveHead() {
      const { head } = checkoutOf(state);
      const sources = { checkouts: [run.workspace, localPath(repo) ?? run.workspace], mirror: location.mirror(repo) };
      return store.pinHead(state.id, head, (present) => copyHistory(store, sources, head, present));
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

  async function copyHistoryToHost(head: string, present: string[]): Promise<void> {
    // The host's own mirror usually has the commit, which saves a transfer.
    if (await hasCommit(run.onHost.git.bare(hostMirror), head))
      return copyHistory(onHost, { checkouts: [], mirror: hostMirror }, head, present);
    const input = present.map((commit) => `${commit}\n`).join('');
    const listing = await staging.repository.run(['cat-file', '--batch-check'], { input });
    const shared = listing.match(/^[\da-f]+(?= commit)/gm) ?? [];
    await transferObjects(staging, onHost, [head, ...shared.map((commit) => `^${commit}`)]);
    await addShallowCommits(onHost.machine, onHost.gitDir, await readShallowCommits(staging.machine, staging.gitDir));
  }

  return {
    staging,
    async saveHead() {
      const { head } = checkoutOf(state);
      const sources = { checkouts: [run.workspace], mirror: location.mirror(state.request.repo) };
      await staging.pinHead(state.id, head, (present) => copyHistory(staging, sources, head, present));
      await onHost.pinHead(state.id, head, (present) => copyHistoryToHost(head, present));
    },
    async saveTree(tree) {
      const { head } = checkoutOf(state);
      const revisions = [tree, `^${head}^{tree}`];
      await transferObjects(staging, onHost, revisions);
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

/** Copies `head` and its history into a store from repositories on the same machine, except what `present` reaches. */
async function copyHistory(
  store: StoreRepository,
  sources: { checkouts: string[]; mirror: string },
  head: string,
  present: string[],
): Promise<void> {
  const { machine, gitDir } = store;
  // The sources after the first supply the objects if the agent has damaged the workspace's .git.
  const checkouts = await Promise.all(sources.checkouts.map((path) => gitFoldersOf(machine, path)));
  const mirror = await machine.realPath(sources.mirror);
  const alternates = [...checkouts.map((folders) => folders?.common), mirror].filter((path) => path !== undefined);
  const copyDownTo = async (shallowCommits: string[]) => {
    const boundary = shallowCommits.map((commit) => `--shallow ${commit}`);
    const revisions = [...boundary, head, ...present.map((commit) => `^${commit}`)];
    await importObjects(store, alternates, revisions);
    await addShallowCommits(machine, gitDir, shallowCommits);
  };
  await copyDownTo(await readShallowCommits(machine, alternates[0])).catch((error: unknown) => {
    // A partial clone lacks the files of older commits. A snapshot needs only `head` itself.
    if (error instanceof GitFailure) return copyDownTo([head]);
    throw error;
  });
}
