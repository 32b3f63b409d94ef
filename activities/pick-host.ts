import { milliseconds } from '../contract/duration.ts';
import type { Order, Report, Timing } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { checkOrder, echo } from '../host/runs/order.ts';
import { attend } from './activity.ts';

export interface HostPick extends Report {
  timing: Timing;
  /** What the request names, for the UI. */
  branch?: string;
}

/**
 * Checks the request, and offers this host for it. It has no effects. The check is here and not in the workflow, so
 * that a later version, which accepts more, replays a refusal all the same.
 */
export const pickHost =
  (host: Host) =>
  (order: Order): Promise<HostPick> =>
    attend(host, 'INVALID_REQUEST', ({ id }) => {
      const startedAt = Date.now();
      const { request } = checkOrder(host, id, order);
      return Promise.resolve({
        ms: Date.now() - startedAt,
        found: { ...echo(request), host: host.name, hostId: order.hostId ?? host.id },
        timing: timingOf(host),
        branch: request.branch ?? request.contribution?.headBranch,
      });
    });

/** For the short workflows, which have no request to check. */
export const findHost = (host: Host) => () => Promise.resolve({ hostId: host.id, ...timingOf(host) });

function timingOf({ config: { timing } }: Host): Timing {
  return { heartbeatMs: milliseconds(timing.heartbeat), hostLostMs: milliseconds(timing.hostLost) };
}
