import { invalidRequest } from '../../contract/failure.ts';
import type { Warmed, WarmOptions } from '../../contract/operations.ts';
import type { LaunchRequest } from '../../contract/request.ts';
import { quoted } from '../../contract/text.ts';
import type { Waiter } from '../../system/waits.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import { requireContainment, withDefaultExecutor } from '../lifecycle/containment.ts';
import type { SpareFiller } from '../spares/fill.ts';
import { whyNoSpares } from '../spares/spare.ts';

/** Creates spares on the executor that a launch with this request would get. */
export function warmSpares(
  dependencies: WorkerSettings & { spareFiller: Pick<SpareFiller, 'fill'> },
  requested: LaunchRequest,
  options: WarmOptions & Waiter & { signal: AbortSignal },
): Promise<Warmed> {
  const { config, spareFiller } = dependencies;
  const request = withDefaultExecutor(config, requested);
  const { executor = 'local' } = request;
  const reason = whyNoSpares(config, executor);
  if (reason !== undefined) {
    const hint = 'Without spares, each launch runs warm.script itself, before setup.';
    throw invalidRequest('executor', `${quoted(executor)} has no spare workspaces: it ${reason}.`, hint);
  }
  requireContainment(dependencies, request);
  return spareFiller.fill(request, { ...options, count: options.count ?? config.spares.count });
}
