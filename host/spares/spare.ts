import { withDefaults, type LaunchRequest } from '../../contract/request.ts';
import { sparseFolders } from '../../contract/sparse.ts';
import { shortHash } from '../../system/home.ts';
import type { LaunchRecord } from '../records/record.ts';

/**
 * A spare has a record like a launch's, with one run and no workflow. So the same code checks it out and runs its
 * script. A spare that a crash interrupted is simply discarded.
 */
export type Spare = LaunchRecord & { spare: NonNullable<LaunchRecord['spare']> };

/** With `repoConfig`, the warm script may come from the repository, which is read during the clone. */
export function canUseSpares({ warm, repoConfig = false, executor = 'local', prepare }: LaunchRequest): boolean {
  return (warm !== undefined || repoConfig) && executor === 'local' && prepare === undefined;
}

/** Identifies a configuration of spares. It is equal for all requests whose warm script would have the same result. */
export function spareKeyOf(request: LaunchRequest): string {
  const { repo, warm, env, sparse, submodules, lfs, credentials } = withDefaults(request);
  const fields = [repo, warm?.script, Object.entries(env).sort(), submodules, lfs, credentials];
  return shortHash(JSON.stringify([...fields, ...sparseFolders(sparse ?? [])]));
}

export function isReady({ spare }: Spare): boolean {
  return spare.readyAt !== undefined;
}
