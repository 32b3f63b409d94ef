import { join } from 'node:path';
import type { RunContext, WorkspaceTools } from '../context/run-context.ts';

export type BaselineContext = WorkspaceTools & Pick<RunContext, 'state' | 'location'>;

type BaselineFile = 'checked-out' | 'index' | 'submodules' | 'setup-changes' | 'filtered' | 'ignored';

/**
 * The path of one of the files that snapshots start from. They are on the workspace's machine, outside the workspace.
 */
export function baselineFile({ location }: Pick<RunContext, 'location'>, name: BaselineFile): string {
  return join(location.scratch, 'baseline', name);
}
