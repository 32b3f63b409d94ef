import type { Config } from '../../contract/config.ts';
import { MACHINE_ROOTS, profilesOf, type DockerProfile } from '../../contract/profile.ts';
import { withDefaults, type LaunchRequest } from '../../contract/request.ts';
import { sparseFolders } from '../../contract/sparse.ts';
import { shortHash } from '../../system/home.ts';
import { listsOf } from '../proxy/policy.ts';
import type { LaunchRecord } from '../records/record.ts';

/**
 * A spare has a record like a launch's, with one run and no workflow. So the same code checks it out and runs its
 * script. A spare that a crash interrupted is simply discarded.
 */
export type Spare = LaunchRecord & { spare: NonNullable<LaunchRecord['spare']> };

type Executors = Pick<Config, 'executors'>;

/** With `repoConfig`, the warm script may come from the repository, which is read before the checkout. */
export function canUseSpares(
  config: Executors,
  { warm, repoConfig = false, executor = 'local', prepare }: LaunchRequest,
) {
  return (warm !== undefined || repoConfig) && prepare === undefined && whyNoSpares(config, executor) === undefined;
}

/** Why an executor has no spares, as a phrase that follows its name. Undefined if it has them. */
export function whyNoSpares(config: Executors, executor: string): string | undefined {
  const profile = profilesOf(config).get(executor);
  if (executor === 'local' || profile?.type === 'sandbox') return undefined;
  if (profile?.type !== 'docker') return 'is not `local`, a sandbox or a Docker profile of this worker';
  if (mayShareRoot(profile))
    return "has a mount that may hold Slipway's folder, so another launch could change a spare";
  return profile.fetch === 'executor'
    ? 'has `fetch: executor`, so the worker cannot check who may take a spare'
    : undefined;
}

/** Whether containers may share Slipway's folder: through any mount if `root` is set, or else one over a default root. */
function mayShareRoot({ root, mounts = [], options = [] }: DockerProfile): boolean {
  if (options.some((option) => option.startsWith('--volumes-from'))) return true;
  const volumes = [...mounts, ...(options.some((option) => /^(?:-v|--volume|--mount)/.test(option)) ? options : [])];
  if (root !== undefined) return volumes.length > 0;
  const targets = volumes.flatMap((volume) => volume.match(/(?<=[:=])\/[^:,]+/g) ?? []);
  const holds = (folder: string, path: string) => `${path}/`.startsWith(folder.replace(/\/?$/, '/'));
  return targets.some((target) => MACHINE_ROOTS.some((path) => holds(target, path) || holds(path, target)));
}

/** Identifies a configuration of spares. It is equal for all requests whose warm script would have the same result. */
export function spareKeyOf(config: Executors, request: LaunchRequest): string {
  const { repo, warm, env, sparse, submodules, lfs, credentials, executor } = withDefaults(request);
  const fields = [repo, warm?.script, Object.entries(env).sort(), submodules, lfs, credentials];
  const profile = profilesOf(config).get(executor);
  const machine = profile ? [[executor, profile, listsOf(profile, request)]] : [];
  return shortHash(JSON.stringify([...fields, ...sparseFolders(sparse ?? []), ...machine]));
}

export function isReady({ spare }: Spare): boolean {
  return spare.readyAt !== undefined;
}
