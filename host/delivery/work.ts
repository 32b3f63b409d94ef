import { posix } from 'node:path';
import { outputPathsOf } from '../../contract/request.ts';
import { diffTrees, type DiffEntry } from '../git/diff.ts';
import { editTree } from '../git/edit-tree.ts';
import { independentCommits, mergeAll } from '../git/merge.ts';
import { toBytes } from '../git/paths.ts';
import type { RepositoryOnMachine } from '../git/transfer.ts';
import { setupsOf } from '../records/record.ts';
import { checkoutOf, type RunState } from '../records/run-state.ts';
import type { DeliveryRecord } from '../records/work.ts';

/** A launch's work, ready to be planned for any destination. */
export interface Work extends DeliveryRecord {
  /** The verified commit that the launch started from. */
  head: string;
  /** What a destination must contain for the work's history to be merged into it. With `dirty`, `head` is private. */
  forkPoint: string;
  /** `head` merged with the upstream commits. The agent's changes are the difference from this tree. */
  startTree: string;
  /** The paths, as bytes, that conflict in that merge. */
  mergeConflicts: string[];
  /** The paths, as bytes, that a setup changed. */
  setupPaths: string[];
  /** The paths, as bytes, whose changes `tree` leaves out. */
  leftOutPaths: string[];
}

export interface WorkSource {
  tree: string;
  omitted?: string[];
  heads: string[];
  upstream: string[];
}

/** `agentOnly` leaves out what only setup changed, and the `outputs` files. */
export async function loadWork(
  scratch: RepositoryOnMachine,
  state: RunState,
  source: WorkSource,
  agentOnly = false,
): Promise<Work> {
  const { repository } = scratch;
  const { request, record } = state;
  const { head } = checkoutOf(state);
  const { heads, upstream, omitted = [] } = source;
  const start = await mergeAll(repository, await independentCommits(repository, [head, ...upstream]));

  let { tree } = source;
  const setupPaths = new Set<string>();
  for (const setupTrees of setupsOf(record).toReversed()) {
    if (setupTrees.after === undefined) continue;
    const changes = await diffTrees(repository, setupTrees.before, setupTrees.after);
    for (const { path } of changes) setupPaths.add(path);
    if (agentOnly) tree = await undoSetup(scratch, tree, setupTrees.after, changes);
  }

  // A path that is left out must be as upstream has it. If it stayed as `head` has it, it would undo upstream's change.
  const outputs = agentOnly ? [...outputPathsOf(request), ...(record.start?.work?.outputs ?? [])] : [];
  const leftOut = new Set([...omitted, ...outputs.map((path) => posix.normalize(path))].map(toBytes));
  if (agentOnly) {
    const changed = new Set((await diffTrees(repository, head, tree)).map(({ path }) => path));
    for (const path of setupPaths) if (!changed.has(path)) leftOut.add(path);
  }
  if (leftOut.size > 0) {
    const isLeftOut = ({ path, isRepository }: DiffEntry) =>
      // An omitted submodule may still have moved to a commit that its remote has.
      leftOut.has(path) && !(isRepository && record.snapshot?.work?.submodules.some((it) => toBytes(it.path) === path));
    const entries = (await diffTrees(repository, start.tree, tree)).filter(isLeftOut).map(({ before }) => before);
    tree = await editTree(scratch, tree, entries);
  }

  return {
    head,
    forkPoint: forkPointOf(state),
    tree,
    heads,
    upstream,
    startTree: start.tree,
    mergeConflicts: start.conflicts,
    setupPaths: [...setupPaths],
    leftOutPaths: [...leftOut],
  };
}

export function forkPointOf(state: RunState): string {
  const { head, base } = checkoutOf(state);
  return state.request.dirty ? base.commit : head;
}

/** Takes back those of a setup's changes that nobody has built on. A file that the agent also edited stays whole. */
async function undoSetup(scratch: RepositoryOnMachine, tree: string, afterSetup: string, changes: DiffEntry[]) {
  const later = (await diffTrees(scratch.repository, afterSetup, tree)).map(({ path }) => path);
  const [laterFiles, laterFolders] = [new Set(later), new Set(later.flatMap(foldersAbove))];
  const isBuiltOn = (path: string) =>
    laterFiles.has(path) || laterFolders.has(path) || foldersAbove(path).some((folder) => laterFiles.has(folder));
  const entries = changes.filter(({ path }) => !isBuiltOn(path)).map(({ before }) => before);
  return editTree(scratch, tree, entries);
}

function foldersAbove(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}
