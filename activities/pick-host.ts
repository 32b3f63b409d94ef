import { Context } from '@temporalio/activity';
import { milliseconds } from '../contract/duration.ts';
import type { Order, Report, Timing } from '../contract/steps.ts';
import { executorNames } from '../host/executors/executor.ts';
import type { Host } from '../host/host.ts';
import { checkOrder, echo, unknownExecutor } from '../host/runs/order.ts';
import { attend } from './activity.ts';

/** `found.waiting` says why this host does not take the launch. */
export interface HostPick extends Report {
  timing: Timing;
  /** This host, or the one that has the launch. Absent where this one could never run it. */
  hostId?: string;
  /** What the request names, for the UI. */
  branch?: string;
  group?: string;
}

export interface Fleet {
  /** The queue that all hosts poll. */
  taskQueue: string;
  /** The profiles of the other hosts. */
  profiles(): Promise<string[]>;
}

/**
 * Checks the request, and offers this host for it. It has no effects. The check is here and not in the workflow, so
 * that a later version, which accepts more, replays a refusal all the same.
 */
export const pickHost =
  (host: Host, fleet: Fleet) =>
  (order: Order): Promise<HostPick> =>
    attend(host, 'INVALID_REQUEST', async ({ id, runId }) => {
      const startedAt = Date.now();
      const { kind, request } = checkOrder(host, id, order);
      const { executor = 'local' } = request;
      const own = executorNames(host.config);
      const isAble = kind === 'resume' || own.includes(executor);
      if (!isAble) {
        const known = [...new Set([...own, ...(await fleet.profiles())])];
        if (!known.includes(executor)) throw unknownExecutor(executor, known);
      }

      const hasWaited = Context.current().info.taskQueue !== fleet.taskQueue;
      // A resume has its host, and no other could take it.
      const lack = kind === 'resume' ? undefined : isAble ? await host.room.reserve(runId, hasWaited) : 'lacks it';
      const hostId = isAble ? (order.hostId ?? host.id) : undefined;
      const place =
        lack === undefined
          ? { host: host.name, hostId }
          : { waiting: `For a host with room and the executor ${executor}. ${host.name} ${lack}.` };
      return {
        ms: Date.now() - startedAt,
        found: { ...echo(request), ...place },
        timing: timingOf(host),
        hostId,
        branch: request.branch ?? request.contribution?.headBranch,
        group: kind === 'launch' ? request.group : undefined,
      };
    });

/** For the short workflows, which have no request to check. */
export const findHost = (host: Host) => () => Promise.resolve({ hostId: host.id, ...timingOf(host) });

function timingOf({ config: { timing } }: Host): Timing {
  return { heartbeatMs: milliseconds(timing.heartbeat), hostLostMs: milliseconds(timing.hostLost) };
}
