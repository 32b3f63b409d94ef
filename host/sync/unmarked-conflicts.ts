import { findMarkers } from '../delivery/gate.ts';
import type { Scratch } from '../delivery/scratch.ts';
import { displayMaskedPath } from '../delivery/secret-forms.ts';
import { diffTrees, isBlob } from '../git/diff.ts';
import { editTree } from '../git/edit-tree.ts';
import type { MergedWork } from './merge.ts';

interface Sides {
  /** The work's tree before the merge. */
  work: string;
  /** The commit that was merged with it. */
  commit: string;
  /** See `formsOf`. */
  secretForms: string[];
}

/**
 * A binary file, or one that a side has deleted, cannot hold conflict markers, so nothing would show that it is undecided.
 * This adds one more conflicting file, which lists those. Its markers keep the work from being delivered until it is deleted.
 */
export async function noteUnmarkedConflicts(scratch: Scratch, merged: MergedWork, sides: Sides): Promise<MergedWork> {
  if (merged.conflicts.length === 0) return merged;
  const { repository } = scratch;
  const conflicts = new Set(merged.conflicts);
  const changes = (await diffTrees(repository, sides.work, merged.tree)).filter(({ path }) => conflicts.has(path));
  for (const { path } of await findMarkers(scratch, changes.filter(isBlob))) conflicts.delete(path);
  if (conflicts.size === 0) return merged;

  const versionsOfWork = new Map(changes.map(({ path, before }) => [path, before]));
  const describe = (path: string) => {
    const version = versionsOfWork.get(path);
    if (!version) return 'is as in the work so far. That commit has deleted or moved it.';
    if (!isBlob(version)) return 'is as in that commit. The work so far had no such file.';
    return `is as in that commit. \`git cat-file --filters --path=PATH ${version.id}\` prints it as it was in the work so far.`;
  };
  const note = [
    `<<<<<<< These files conflict with ${sides.commit}, and cannot hold conflict markers.`,
    ...[...conflicts].map((path) => `${displayMaskedPath(sides.secretForms, path)} ${describe(path)}`),
    '>>>>>>> Decide what each should be, and then delete this file.\n',
  ].join('\n');
  const id = await repository.run(['hash-object', '-w', '--stdin'], { input: note });
  const path = `SYNC-CONFLICTS-${sides.commit.slice(0, 7)}.txt`;
  const tree = await editTree(scratch, merged.tree, [{ path, id, mode: '100644' }]);
  return { ...merged, tree, conflicts: [path, ...merged.conflicts] };
}
