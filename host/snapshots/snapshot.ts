import { LIMITS } from '../../contract/fields.ts';
import { isPullRequest } from '../../contract/request.ts';
import type { Snapshot } from '../../contract/result.ts';
import { inSparseCheckout } from '../../contract/sparse.ts';
import { firstFew } from '../../contract/text.ts';
import { launchName } from '../../system/launch-name.ts';
import { settleAll } from '../../system/promises.ts';
import { diffCommits, diffTrees, isBlob, type DiffEntry } from '../git/diff.ts';
import { displayPath } from '../git/paths.ts';
import { branchMapping } from '../git/refspecs.ts';
import { listRevisions, isAncestor } from '../git/repository.ts';
import { checkoutOf, pushBranchOf, type RunState } from '../records/run-state.ts';
import type { WorkRecord } from '../records/work.ts';
import { ensureBaseline } from './baseline.ts';
import { readSetupChanges, type BaselineContext } from './baseline-files.ts';
import {
  captureTree,
  requireWorkspace,
  type CaptureContext,
  type CapturedTree,
  type CaptureOptions,
} from './capture.ts';
import { pathsUnderFilter } from './filtered-files.ts';
import { saveHistory } from './history.ts';
import type { SnapshotStore } from './store.ts';
import { launchRef, SNAPSHOT_REFS } from './store-repository.ts';

/** The workspace's files, and the facts about them that delivery needs. */
export interface CapturedWork extends Pick<CapturedTree, 'tree' | 'omitted'> {
  /** How the tree differs from `head`. */
  changes: DiffEntry[];
  work: WorkRecord;
}

/** The budget for the paths in one file list, which goes into workflow history. */
const MAX_LISTED_CHARACTERS = 32 * 1024;

/** Reads the workspace's files and git state into the host's repositories. It changes nothing in the workspace. */
export async function captureWork(
  run: CaptureContext,
  store: SnapshotStore,
  options?: CaptureOptions,
): Promise<CapturedWork> {
  const { head } = checkoutOf(run.state);
  const earlier = run.state.record.snapshot?.work;
  const captureFiles = async () => {
    const captured = await captureTree(run, store, options);
    const changes = await diffTrees(store.onHost.repository, head, captured.tree);
    // A deleted file counts too: it may have been moved, decrypted, to a path that has no filter.
    const touched = changes.filter((change) => isBlob(change) || isBlob(change.before)).map(({ path }) => path);
    return { ...captured, changes, filtered: await pathsUnderFilter(run, store, touched) };
  };
  // The history builds on `head`, which the baseline puts into the store.
  await requireWorkspace(run);
  await ensureBaseline(run, store);
  const [files, history] = await settleAll([captureFiles(), saveHistory(run, store)]);
  const { tree, omitted, changes, submodules } = files;
  // The agent may have committed a decrypted file that it never touched.
  const inCommits = await pathsUnderFilter(run, store, await committedPaths(store, head, history.heads));
  const filtered = [...new Set([...files.filtered, ...inCommits])];
  // A path stays suspect after `git add`, or after the workspace is recreated, since neither removes conflict markers.
  const unmerged = [...new Set([...(earlier?.unmerged ?? []), ...files.unmerged])];
  const secretLocations = earlier?.secretLocations ?? [];
  return { tree, omitted, changes, work: { ...history, filtered, submodules, unmerged, secretLocations } };
}

async function committedPaths({ history }: SnapshotStore, head: string, heads: string[]): Promise<string[]> {
  if (heads.every((commit) => commit === head)) return [];
  const commits = await listRevisions(history.repository, [...heads, `^${head}`]);
  return [...new Set((await diffCommits(history.repository, commits)).filter(isBlob).map(({ path }) => path))];
}

/**
 * Records captured work as one commit on `head`, whatever the agent committed, staged or claimed, under the ref `name`
 * of this launch. It does not change the launch's record, so it works at any time during a run.
 */
export async function commitWork(run: CaptureContext, store: SnapshotStore, name: string, captured: CapturedWork) {
  const { state, report } = run;
  const { tree, omitted, changes, work } = captured;
  const ref = launchRef(SNAPSHOT_REFS, state.id, name);
  const [commit, published, setupChanges] = await settleAll([
    commitSnapshot(state, store, ref, tree),
    findLastPublished(run),
    readSetupChanges(run),
  ]);
  if (omitted.length > 0)
    report.warn(`The snapshot lacks the work in these repositories, so the workspace stays: ${firstFew(omitted)}.`);
  const bySetup = changes.map(({ path }) => displayPath(path)).filter((path) => setupChanges.has(path));
  if (bySetup.length > 0) report.warn(`Setup had changed these files before the agent started: ${firstFew(bySetup)}.`);
  const isCheckedOut = inSparseCheckout(state.request.sparse);
  const unseen = changes
    .filter((change) => isBlob(change) && isBlob(change.before))
    .map(({ path }) => displayPath(path))
    .filter((path) => !isCheckedOut(path));
  if (unseen.length > 0) {
    report.warn(
      `The work replaces files outside the sparse folders, whose content the agent may not have seen: ${firstFew(unseen)}.`,
    );
  }
  const omissions = omitted.length > 0 ? { omitted: omitted.slice(0, LIMITS.listedFiles) } : {};
  return { commit, ref, repo: store.onHost.gitDir, ...omissions, tree, tip: work.heads[0], published };
}

/** Shortens a file list so that it fits in workflow history, however long the names are. */
export function capFiles(files: Snapshot['files']): Pick<Snapshot, 'files' | 'fileCount'> {
  let remaining = MAX_LISTED_CHARACTERS;
  return {
    files: files.slice(0, LIMITS.listedFiles).filter(({ path }) => (remaining -= path.length) >= 0),
    fileCount: files.length,
  };
}

/** Commits a tree on `head` in the host's store, and pins the commit under `ref`. */
export async function commitSnapshot(state: RunState, { onHost }: SnapshotStore, ref: string, tree: string) {
  const { head } = checkoutOf(state);
  const commit = await onHost.repository.run([
    'commit-tree',
    '-p',
    head,
    '-m',
    `Snapshot of ${launchName(state.id)}`,
    tree,
  ]);
  await onHost.pin(ref, commit);
  return commit;
}

/**
 * The latest commit of origin's branch that the agent has pushed or pulled. `push` uses it as the merge base, or it
 * would mistake the agent's own pushes for someone else's changes.
 */
async function findLastPublished({ state, git, workspace }: BaselineContext): Promise<string | undefined> {
  if (isPullRequest(state.request)) return undefined;
  const repository = git.workTree(workspace);
  const { local } = branchMapping(pushBranchOf(state));
  const shared = await repository.runIgnoringFailure(['merge-base', 'HEAD', local]);
  if (shared === undefined) return undefined;
  // A commit that the agent pushed and then amended is no longer an ancestor of its HEAD. The reflog still has it.
  const pushed = await repository.runIgnoringFailure([
    'rev-list',
    '--walk-reflogs',
    '--grep-reflog=^update by push',
    '-1',
    local,
  ]);
  return pushed && !(await isAncestor(repository, pushed, shared)) ? pushed : shared;
}
