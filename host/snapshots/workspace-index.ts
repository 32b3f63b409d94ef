// The workspace's own index is not trusted for what the files hold. It is read for what only it knows: ignored files
// that were added by force, unmerged paths, and the files that a sparse checkout keeps off the disk.
import { join } from 'node:path';
import type { RunContext, WorkspaceTools } from '../context/run-context.ts';
import { isBlob, rawDiff, type DiffEntry, type TreeEntry } from '../git/diff.ts';
import { gitFoldersOf, isBehindLink } from '../git/folders.ts';
import type { Repository } from '../git/git.ts';
import { alternatesEnvironment, importObjects } from '../git/objects.ts';
import { AS_BYTES, fromBytes, splitZ } from '../git/paths.ts';
import { checkoutOf } from '../records/run-state.ts';
import type { SnapshotStore } from './store.ts';

type IndexContext = WorkspaceTools & Pick<RunContext, 'state' | 'report' | 'signal'>;

export interface WorkspaceIndex {
  /** How the index differs from `head`. */
  changes: DiffEntry[];
  /** The files on disk that the index has and `head` lacks. Git tracks those even if they are ignored. */
  addedFiles: string[];
  /** Gives the index's entries for the files that a sparse checkout leaves out, among `missing` and the added ones. */
  sparseEntries: (missing: string[]) => Promise<TreeEntry[]>;
  /** The files that the index expects on disk, and that are not there. */
  listDeleted: () => Promise<string[]>;
}

/** Copies blobs from origin into the store's staging repository. */
export type FetchBlobs = (ids: string[]) => Promise<void>;

const none = () => Promise.resolve([]);
const NO_INDEX: WorkspaceIndex = { changes: [], addedFiles: [], sparseEntries: none, listDeleted: none };

export async function readWorkspaceIndex(
  run: IndexContext,
  store: SnapshotStore,
  fetchBlobs?: FetchBlobs,
): Promise<WorkspaceIndex> {
  const { git, machine, workspace } = run;
  const folders = await gitFoldersOf(machine, workspace);
  const file = join(folders?.gitDir ?? '', 'index');
  if (!folders || (await machine.kindOf(file)) !== 'file') return NO_INDEX;

  // Only the workspace's own git directory can read a split index. The store can read any other, even if the agent has
  // damaged the workspace's configuration. Neither command runs a filter or takes a lock.
  const env = { GIT_INDEX_FILE: file, ...alternatesEnvironment([folders.common]) };
  for (const repository of [store.staging.with({ workTree: workspace, env }), git.workTree(workspace)]) {
    const diff = ['diff-index', '--cached', '--ignore-submodules=none', checkoutOf(run.state).head];
    const changes = await rawDiff(repository, diff).catch(() => undefined);
    run.signal.throwIfAborted();
    if (!changes) continue;
    const added = changes.filter(({ status, isRepository }) => 'AU'.includes(status) && !isRepository);
    const { present, absent } = await splitByPresence(run, added);
    const sparseEntries = async (missing: string[]) => {
      const entries = await listSkippedEntries(repository, new Set([...missing, ...absent]));
      // A merge or a commit may have changed such a file. Its content is then only among the workspace's objects.
      const changed = new Set(changes.map(({ path }) => path));
      const blobs = entries.filter((entry) => changed.has(entry.path) && isBlob(entry)).map(({ id }) => id);
      if (blobs.length > 0) await importBlobs(store, folders.common, blobs, fetchBlobs);
      return entries;
    };
    const listDeleted = async () => splitZ(await repository.run(['ls-files', '-z', '--deleted'], AS_BYTES));
    return { changes, addedFiles: present, sparseEntries, listDeleted };
  }
  run.report.warn(
    "The workspace's index cannot be read, so the snapshot lacks any ignored file that was added by force.",
  );
  return NO_INDEX;
}

/** A partial clone has never fetched the files outside its sparse checkout, so those come from origin. */
async function importBlobs({ staging }: SnapshotStore, source: string, ids: string[], fetchBlobs?: FetchBlobs) {
  const options = { input: `${ids.join('\n')}\n`, env: alternatesEnvironment([source]) };
  const missing = (await staging.repository.run(['cat-file', '--batch-check'], options)).match(/^\w+(?= missing)/gm);
  if (missing) await fetchBlobs?.(missing);
  await importObjects(staging, [source], ids);
}

async function splitByPresence({ machine, workspace }: WorkspaceTools, entries: TreeEntry[]) {
  const [present, absent]: [string[], string[]] = [[], []];
  for (const { path } of entries) {
    const kind = await machine.kindOf(join(workspace, fromBytes(path))).catch(() => undefined);
    if (kind === undefined) absent.push(path);
    else if ((kind === 'file' || kind === 'link') && !(await isBehindLink(machine, workspace, fromBytes(path))))
      present.push(path);
  }
  return { present, absent };
}

/** Those of `paths` that have the index's skip-worktree bit. */
async function listSkippedEntries(repository: Repository, paths: Set<string>): Promise<TreeEntry[]> {
  if (paths.size === 0) return [];
  const listing = await repository.run(['ls-files', '-z', '-t', '--stage'], AS_BYTES);
  return [...listing.matchAll(/(?<=^|\0)S (\d+) (\w+) 0\t([^\0]+)/g)].flatMap(([, mode = '', id = '', path = '']) =>
    paths.has(path) ? [{ path, mode, id }] : [],
  );
}
