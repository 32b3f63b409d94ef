import { LaunchFailure, launchRunning, type FailureCode } from '../../contract/failure.ts';
import type { Host } from '../host.ts';
import { lastRun, type LaunchRecord } from '../records/record.ts';
import { openRun, type Run } from '../context/run-context.ts';

/** One apply or removal of a launch. `operationId` is its own workflow's run id. */
export interface Operation {
  id: string;
  operationId: string;
}

/** Gives an operation the launch to itself. A second dispatch joins the first. */
export function claimLaunch<T>(
  host: Host,
  { id, operationId }: Operation,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  return host.jobs.join(`operation ${operationId}`, (signal) => host.claims(id, () => work(signal), signal));
}

/** The launch's last run, which must be over. */
export function openEndedRun(host: Host, record: LaunchRecord, signal: AbortSignal, failsAs: FailureCode): Run {
  const run = lastRun(record);
  if (!run.end) throw launchRunning(record.id);
  return openRun(host, record, run.id, { signal, failsAs });
}

export function noSnapshot({ id, workspace }: LaunchRecord): LaunchFailure {
  return workspace?.isUnsaved
    ? new LaunchFailure('NO_SNAPSHOT', `The last snapshot of ${id} failed, so its work is only in ${workspace.path}.`, {
        hint: `Mend the cause, and \`slipway resume ${id} -- true\` records it.`,
      })
    : new LaunchFailure('NO_SNAPSHOT', `The launch ${id} has no snapshot: no agent has run in it.`, {
        hint: `\`slipway status ${id}\` says why.`,
      });
}
