import { Context } from '@temporalio/activity';
import { milliseconds } from '../contract/duration.ts';
import type { ResultUpdate } from '../contract/result.ts';
import type { RunInput, StepReport, Timing } from '../contract/steps.ts';
import { executorNames } from '../host/workspaces/provider.ts';
import type { Host } from '../host/host.ts';
import { checkOnHost, echo, readOrder, unknownExecutor, whereabouts } from '../host/lifecycle/run-input.ts';
import { shortHash } from '../system/home.ts';
import { attend } from './activity.ts';

/** `found.waiting` says why this host does not take the launch. */
export interface HostPick extends StepReport {
  timing: Timing;
  /** This host, or the one that has the launch. Absent where this one will not be able to run it. */
  hostId?: string;
  /** What the request names, for the UI. */
  branch?: string;
  /** The id of its group's workflow. */
  group?: string;
}

export interface Fleet {
  /** The queue that all hosts poll. */
  taskQueue: string;
  /** The profiles of the other hosts. */
  profiles(): Promise<string[]>;
  /** The host of the launch's runs before this one, as Temporal remembers them. */
  earlierHostOf(id: string, runId: string): Promise<string | undefined>;
}

/**
 * Checks the request, and offers this host for it. It has no effects. The check is here and not in the workflow, so
 * that a later version, which accepts more, replays a refusal all the same.
 */
export const pickHost =
  (host: Host, fleet: Fleet) =>
  (order: RunInput): Promise<HostPick> =>
    attend(host, 'INVALID_REQUEST', async ({ id, runId }) => {
      const startedAt = Date.now();
      const { kind, request } = readOrder(id, order);
      const answer = (place: ResultUpdate, hostId: string | undefined): HostPick => ({
        ms: Date.now() - startedAt,
        found: { ...echo(request), ...place },
        timing: timingOf(host),
        hostId,
        branch: request.branch ?? request.contribution?.headBranch,
        group: kind === 'launch' && request.group !== undefined ? groupId(fleet.taskQueue, request.group) : undefined,
      });

      // A launch that a host has had already goes there, room or not. Only that one knows what it allows.
      const hasWaited = Context.current().info.taskQueue !== fleet.taskQueue;
      const earlier =
        order.hostId ?? (order.mayBeRepeat && !hasWaited ? await fleet.earlierHostOf(id, runId) : undefined);
      if (earlier !== undefined && earlier !== host.id) return answer({ hostId: earlier }, earlier);
      const isKnown = kind === 'resume' || earlier !== undefined || (await host.machine.kindOf(host.home.record(id)));

      const { executor = 'local' } = request;
      const waiting = (lack: string) => ({
        waiting: `For a host with room and the executor ${executor}. ${host.name} ${lack}.`,
      });
      const own = executorNames(host.config);
      if (!isKnown && !own.includes(executor)) {
        const known = [...new Set([...own, ...(await fleet.profiles())])];
        if (!known.includes(executor)) throw unknownExecutor(executor, known);
        return answer(waiting('lacks it'), undefined);
      }
      checkOnHost(host, request);
      const lack = isKnown ? undefined : await host.room.reserve(runId, hasWaited);
      if (lack === undefined) return answer(whereabouts(host), host.id);
      return answer(waiting(lack), host.room.isLeaving() ? undefined : host.id);
    });

/** For the short workflows, which have no request to check. */
export const findHost = (host: Host) => () => Promise.resolve({ hostId: host.id, ...timingOf(host) });

/** Hashed, since workflow ids are never encrypted. */
export function groupId(taskQueue: string, name: string): string {
  return `group/${shortHash(`${taskQueue}\0${name}`)}`;
}

function timingOf({ config: { timing } }: Host): Timing {
  return { heartbeatMs: milliseconds(timing.heartbeat), hostLostMs: milliseconds(timing.hostLost) };
}
