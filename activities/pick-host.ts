import { Context } from '@temporalio/activity';
import type { Config } from '../contract/config.ts';
import { milliseconds } from '../contract/duration.ts';
import { invalidRequest } from '../contract/failure.ts';
import { HAS_BUBBLEWRAP } from '../contract/fleet.ts';
import type { ResultUpdate } from '../contract/result.ts';
import type { RunInput, StepReport, Timing } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { requireContainment, withDefaultExecutor } from '../host/lifecycle/containment.ts';
import {
  hostFields,
  parseRunInput,
  requestFields,
  requireSupported,
  sourceIdsOf,
  unknownExecutor,
} from '../host/lifecycle/run-input.ts';
import { executorNames } from '../host/workspaces/machine.ts';
import { shortHash } from '../system/home.ts';
import { withHeartbeat } from './activity.ts';
import { withRequest, type Fleet } from './fleet.ts';
import { leavesSandboxToOthers } from './sandbox-host.ts';

/** If this host does not take the launch, `found.waiting` says why. */
export interface HostPick extends StepReport {
  timing: Timing;
  /** This host, or the one that already has the launch. Absent if this host will never be able to run it. */
  hostId?: string;
  /** The branch that the request selects, for the UI. */
  branch?: string;
  /** The workflow id of the launch's group. */
  group?: string;
}

/**
 * Validates the request, and offers this host for it. It changes nothing on disk. Validation is here and not in the
 * workflow, because a later version may accept a request that an earlier one rejected, and the replay of that workflow
 * would then fail.
 */
export const pickHost =
  (host: Host, fleet: Fleet) =>
  (input: RunInput): Promise<HostPick> =>
    withHeartbeat(host, 'INVALID_REQUEST', async ({ id, runId }) => {
      const { config, capacity, hostId } = host;
      const startedAt = Date.now();
      const parsed = parseRunInput(id, await withRequest(fleet, { id, runId }, input));
      const { kind } = parsed;
      const launch = parsed.kind === 'launch' ? withDefaultExecutor(config, parsed.request) : undefined;
      const request = launch ?? parsed.request;
      const answer = (update: ResultUpdate, pickedId: string | undefined): HostPick => ({
        ms: Date.now() - startedAt,
        found: { ...requestFields(request), ...update },
        timing: timingOf(config),
        hostId: pickedId,
        branch: request.branch ?? request.contribution?.headBranch,
        group: kind === 'launch' && request.group !== undefined ? groupId(fleet.taskQueue, request.group) : undefined,
      });

      // A launch that a host already has goes to that host, even if it is full. That host then decides what is allowed.
      const hasWaited = Context.current().info.taskQueue !== fleet.taskQueue;
      const earlierHost =
        input.hostId ?? (input.mayBeRepeat && !hasWaited ? await fleet.earlierHostOf(id, runId) : undefined);
      if (earlierHost !== undefined && earlierHost !== hostId) return answer({ hostId: earlierHost }, earlierHost);
      const sources = launch && earlierHost === undefined ? sourceIdsOf(launch) : [];
      if (sources.length > 0) {
        const sourceHost = (await hostOfSources(fleet, sources)) ?? hostId;
        return answer(sourceHost === hostId ? hostFields(host) : { hostId: sourceHost }, sourceHost);
      }
      const isKnown =
        kind === 'resume' || earlierHost !== undefined || (await host.machine.kindOf(host.home.record(id)));

      const { executor = 'local' } = request;
      const waiting = (reason: string) => ({
        waiting: `For a host with free capacity and the executor ${executor}. ${host.hostName} ${reason}.`,
      });
      const executors = executorNames(config);
      if (!isKnown && !executors.includes(executor)) {
        const fleetExecutors = [...new Set([...executors, ...(await fleet.profiles())])].filter(
          (name) => name !== HAS_BUBBLEWRAP,
        );
        if (!fleetExecutors.includes(executor)) throw unknownExecutor(executor, fleetExecutors);
        return answer(waiting('does not have that executor'), undefined);
      }
      if (!isKnown && executor === 'sandbox' && leavesSandboxToOthers(host, fleet))
        return answer(waiting('does not have that executor'), undefined);
      requireSupported(config, request);
      if (launch?.repo !== undefined && !isKnown) requireContainment(host, launch);
      const whyFull = isKnown ? undefined : await capacity.reserve(runId, hasWaited);
      if (whyFull === undefined) return answer(hostFields(host), hostId);
      return answer(waiting(whyFull), capacity.isLeaving() ? undefined : hostId);
    });

/** The host that has the launches which a request builds on. Undefined if Temporal knows none of them. */
async function hostOfSources(fleet: Fleet, ids: string[]): Promise<string | undefined> {
  const hosts = await Promise.all(ids.map((id) => fleet.earlierHostOf(id, '')));
  const [first, second] = new Set(hosts.filter((hostId) => hostId !== undefined));
  if (second === undefined) return first;
  const hint = 'Push the work of one of them, and select that branch instead.';
  throw invalidRequest('companions', `need the work of launches that are on different hosts: ${ids.join(', ')}.`, hint);
}

/** Offers this host for apply, push, remove, warm and gc, which have no request to validate. */
export const findHost =
  ({ hostId, config }: Pick<Host, 'hostId' | 'config'>) =>
  () =>
    Promise.resolve({ hostId, ...timingOf(config) });

/** The workflow id of a group. The name is hashed, because Temporal never encrypts workflow ids. */
export function groupId(taskQueue: string, name: string): string {
  return `group/${shortHash(`${taskQueue}\0${name}`)}`;
}

function timingOf({ timing, maxCrashes }: Config): Timing {
  return { heartbeatMs: milliseconds(timing.heartbeat), hostLostMs: milliseconds(timing.hostLost), maxCrashes };
}
