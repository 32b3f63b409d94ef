import { join } from 'node:path';
import type { RunContext, WorkspaceTools } from '../context/run-context.ts';
import { splitZ } from '../git/paths.ts';

export type BaselineContext = WorkspaceTools & Pick<RunContext, 'state' | 'location'>;

type BaselineFile = 'checked-out' | 'index' | 'submodules' | 'setup-changes' | 'filtered' | 'ignored';

/**
 * The path of one of the files that snapshots start from. They are on the workspace's machine, outside the workspace.
 */
export function baselineFile({ location }: Pick<RunContext, 'location'>, name: BaselineFile): string {
  return join(location.scratch, 'baseline', name);
}

/** The files that scripts changed in the launch's first checkout, before any agent ran. */
export async function readSetupChanges(run: Pick<RunContext, 'machine' | 'location'>): Promise<Set<string>> {
  return new Set(splitZ((await run.machine.read(baselineFile(run, 'setup-changes'))) ?? ''));
}
