import { join } from 'node:path';
import type { WorkspaceTools } from '../context/run-context.ts';
import { GITLINK_MODE, type DiffEntry, type TreeEntry } from '../git/diff.ts';
import { inspectSubmodule } from '../git/inspect.ts';
import { fromBytes, toBytes } from '../git/paths.ts';
import type { Gitlink } from '../git/working-tree.ts';

/** Whether a submodule's remote has this commit. A pointer to any other commit would be of no use to anyone. */
export type IsPublished = (submodule: Gitlink) => Promise<boolean>;

export interface SubmoduleChanges {
  /** The submodules whose pointer the tree must move, add or remove. */
  entries: TreeEntry[];
  /** The submodules that hold work which the tree cannot. */
  omitted: string[];
  /** Every submodule that `head` or the workspace's index has. */
  paths: string[];
}

/** Compares the workspace's submodules with those of `head`. `indexChanges` is how its index differs from `head`. */
export async function findSubmoduleChanges(
  tools: WorkspaceTools,
  atHead: Gitlink[],
  indexChanges: DiffEntry[],
  isPublished: IsPublished,
): Promise<SubmoduleChanges> {
  const original = new Map(atHead.map(({ path, commit }) => [path, commit]));
  const staged = new Map(
    indexChanges.flatMap((entry) => (entry.isRepository ? [[fromBytes(entry.path), entry.id]] : [])),
  );
  const removed = indexChanges.filter(({ status, before }) => status === 'D' && before.mode === GITLINK_MODE);
  const paths = [...new Set([...original.keys(), ...staged.keys()])];
  const changes: SubmoduleChanges = { entries: [...removed], omitted: [], paths };

  for (const path of paths) {
    const { head, hasWork } = await inspectSubmodule(tools, join(tools.workspace, path));
    // A merge moves the pointer in the index, and leaves the submodule's folder at its old commit.
    const commit = head !== undefined && head !== original.get(path) ? head : staged.get(path);
    const isRemoved = removed.some((entry) => entry.path === toBytes(path));
    const isMoved = commit !== undefined && !isRemoved && (await isPublished({ path, commit }));
    if (isMoved) changes.entries.push({ path: toBytes(path), mode: GITLINK_MODE, id: commit });
    if (hasWork || (commit !== undefined && !isMoved)) changes.omitted.push(path);
  }
  return changes;
}
