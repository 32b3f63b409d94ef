import type { Config } from '../../contract/config.ts';
import type { FullRequest } from '../../contract/request.ts';
import { userCheckoutOf } from '../records/run-state.ts';
import { canUseSpares } from '../spares/spare.ts';
import type { WorkspaceProvider } from '../workspaces/provider.ts';

export type Providers = Record<'clone' | 'prepared' | 'worktree' | 'spare', WorkspaceProvider>;

/** Chooses the kind of workspace. A remote executor changes only the machine that the workspace is on. */
export function chooseProvider(
  config: Pick<Config, 'executors'>,
  providers: Providers,
  request: FullRequest,
): WorkspaceProvider {
  if (userCheckoutOf(request) !== undefined) return providers.worktree;
  if (request.prepare !== undefined) return providers.prepared;
  return canUseSpares(config, request) ? providers.spare : providers.clone;
}
