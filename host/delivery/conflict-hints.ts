import { commandLine } from '../../contract/command-line.ts';
import type { Repository } from '../git/git.ts';
import { isAncestor } from '../git/repository.ts';
import type { SnapshotRecord } from '../records/record.ts';
import type { Target } from './plan.ts';
import type { Work } from './work.ts';

/** Explains why a file that the agent resolved conflicts again: the target lacks the launch's starting commit. */
export async function resolutionHint(repository: Repository, work: Work, { tip }: Target, conflicts: string[]) {
  const wasResolved = conflicts.some((path) => work.mergeConflicts.includes(path));
  if (!wasResolved || (await isAncestor(repository, work.forkPoint, tip))) return undefined;
  const start = work.forkPoint.slice(0, 12);
  return `The agent resolved a conflict there between ${start} and upstream. Deliver to a branch that has ${start}.`;
}

/** Replaces a conflict's usual hint, which is to cherry-pick the snapshot by hand and so to bypass the gate. */
export function unsafeSnapshotHint(launchId: string, snapshot: SnapshotRecord): string | undefined {
  const { secretLocations = [], filtered = [] } = snapshot.work ?? {};
  if (secretLocations.length + filtered.length === 0) return undefined;
  const remedy = `Use \`${commandLine('resume', launchId)}\` to have the agent merge that branch.`;
  return `${remedy} Do not cherry-pick the snapshot: it may hold a secret or a decrypted file.`;
}
