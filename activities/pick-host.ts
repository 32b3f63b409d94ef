import { Context } from '@temporalio/activity';
import type { Config } from '../contract/config.ts';
import { milliseconds } from '../contract/duration.ts';
import { invalidRequest } from '../contract/failure.ts';
import { HAS_BUBBLEWRAP } from '../contract/fleet.ts';
import { parseId } from '../contract/parse-request.ts';
import { repoIdentity } from '../contract/repo.ts';
import type { LaunchInput } from '../contract/request.ts';
import type { ResultUpdate } from '../contract/result.ts';
import type { Expectation, RunInput, StepReport, Timing } from '../contract/steps.ts';
import { expectedSha, selectedRefOf } from '../host/context/selection.ts';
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
import { locateLaunch } from './locate.ts';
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
  expects?: Expectation;
}

/**
 * Validates the request, and offers this host for it. It changes nothing on the host. Validation is here and not in the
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
        ...(launch && groupFields(fleet.taskQueue, launch)),
      });

      // A launch that a host already has goes to that host, even if it is full. That host then decides what is allowed.
      const hasWaited = Context.current().info.taskQueue !== fleet.taskQueue;
      const lastHost =
        input.hostId ?? (input.mayBeRepeat && !hasWaited ? (await fleet.lastResultOf(id, runId))?.hostId : undefined);
      const earlierHost =
        kind === 'resume' || lastHost !== undefined
          ? await locateLaunch(host, fleet, {
              id,
              runId,
              hostId: lastHost,
              purpose: kind === 'resume' ? kind : undefined,
            })
          : undefined;
      if (earlierHost !== undefined && earlierHost !== hostId) return answer({ hostId: earlierHost }, earlierHost);
      const sources = launch && earlierHost === undefined ? sourceIdsOf(launch) : [];
      if (sources.length > 0) {
        const sourceHost = (await hostOfSources(host, fleet, sources)) ?? hostId;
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
async function hostOfSources(host: Host, fleet: Fleet, ids: string[]): Promise<string | undefined> {
  const locate = async (id: string) =>
    locateLaunch(host, fleet, { id, runId: '', hostId: (await fleet.lastResultOf(id, ''))?.hostId });
  const hosts = await Promise.all(ids.map(locate));
  const [first, second] = new Set(hosts.filter((hostId) => hostId !== undefined));
  if (second === undefined) return first;
  const hint = 'Push the work of one of them, and select that branch instead.';
  throw invalidRequest('companions', `need the work of launches that are on different hosts: ${ids.join(', ')}.`, hint);
}

/**
 * Offers this host for the workflows of workflows/operations.ts, which have no request to validate. For an operation on
 * a launch, it also names the host that owns that launch.
 */
export const findHost =
  (host: Host, fleet: Fleet) =>
  (launch?: {
    id: unknown;
    hostId?: string;
    isRemoval: boolean;
  }): Promise<Timing & { hostId: string; launchHostId?: string }> =>
    withHeartbeat(host, 'INTERNAL_ERROR', async ({ runId }) => {
      const purpose = launch?.isRemoval ? 'removal' : undefined;
      const locate = async (id: string, hostId: string | undefined) =>
        locateLaunch(host, fleet, {
          id,
          hostId: hostId ?? (await fleet.lastResultOf(id, runId))?.hostId,
          runId,
          purpose,
        });
      const launchHostId = launch && (await locate(parseId(launch.id), launch.hostId));
      return { hostId: host.hostId, launchHostId, ...timingOf(host.config) };
    });

/** The workflow id of a group. The name is hashed, because Temporal never encrypts workflow ids. */
export function groupId(taskQueue: string, name: string): string {
  return `group/${shortHash(`${taskQueue}\0${name}`)}`;
}

export function groupFields(taskQueue: string, request: LaunchInput): Pick<HostPick, 'group' | 'expects'> {
  return request.group === undefined
    ? {}
    : { group: groupId(taskQueue, request.group), expects: expectationOf(request) };
}

function expectationOf(request: LaunchInput): Expectation | undefined {
  const { repo, from, rerunOf, commit } = request;
  if (repo === undefined || (from ?? rerunOf ?? commit) !== undefined || expectedSha(request) === '') return undefined;
  const { refs, from: source = repo, isExplicit } = selectedRefOf('', request);
  const ref = request.pr ?? (isExplicit ? refs[0]?.remote : (request.base ?? request.defaultBranch));
  return { ref: shortHash(JSON.stringify([repoIdentity(source), ref])), commit: expectedSha(request) };
}

export function timingOf({ timing, maxCrashes }: Config): Timing {
  return { heartbeatMs: milliseconds(timing.heartbeat), hostLostMs: milliseconds(timing.hostLost), maxCrashes };
}
