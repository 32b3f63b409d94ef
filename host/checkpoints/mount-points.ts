import type { WorkspaceTools } from '../context/run-context.ts';
import { fromBytes, splitZ, toBytes } from '../git/paths.ts';

const MAX_CHECKED_FILES = 200;

/**
 * Those of these untracked paths, given as bytes, that are empty and read-only. While a command runs, an agent's own
 * sandbox has such files in the workspace, as mount points: Claude Code's has about twenty, such as `.bashrc`.
 */
export async function findMountPoints(
  { machine, workspace }: WorkspaceTools,
  untracked: string[],
  signal: AbortSignal,
) {
  const hidden = untracked.filter((path) => path.startsWith('.'));
  const sizes = hidden.length > 0 ? await machine.sizesOf(workspace, hidden) : [];
  const empty = hidden.filter((_, index) => sizes[index] === 0).slice(0, MAX_CHECKED_FILES);
  if (empty.length === 0) return [];
  const tests = ['-prune', '-type', 'f', '-perm', '444', '-print0'];
  // It fails if one of the files has gone since, and still prints the others.
  const { stdout } = await machine.run({
    argv: ['find', ...empty.map(fromBytes), ...tests],
    cwd: workspace,
    env: { PATH: (await machine.env()).PATH },
    signal,
  });
  return splitZ(stdout).map(toBytes);
}
