import { commandLine } from '../contract/command-line.ts';
import { LaunchFailure } from '../contract/failure.ts';
import { isChecked } from '../contract/request.ts';
import type { StepReport } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { findRun, requestOf } from '../host/records/record.ts';
import type { RunKey } from '../host/records/run-state.ts';
import { checkedTurnOf } from '../host/records/turns.ts';
import { reportOrThrow, withHeartbeat } from './activity.ts';
import { withUpload } from './storage.ts';

/** Closes a run whose agent has succeeded: stops what it left running, records its work, and releases the workspace. */
export const snapshot = (host: Host) => (): Promise<StepReport> =>
  withHeartbeat(host, 'SNAPSHOT_FAILED', async (caller) => {
    await requirePassedCheck(host, caller);
    const { ms, found } = await host.closer.close(caller, { state: 'completed' });
    // If closing failed, `failLaunch` follows, and reports everything but the failure.
    return reportOrThrow(
      found.failure ? { ms, found: {}, failure: found.failure } : await withUpload(host, caller.id, { ms, found }),
    );
  });

/** In a fleet that is being upgraded, a worker of the first release may run the workflow, and skips the check. */
async function requirePassedCheck({ records }: Pick<Host, 'records'>, { id, runId }: RunKey): Promise<void> {
  const record = await records.read(id).catch(() => undefined);
  const run = findRun(record, runId);
  if (!record || !run || !isChecked(requestOf(record, run)) || checkedTurnOf(run)?.verdict) return;
  throw new LaunchFailure('CHECK_FAILED', 'The work was not checked, because an older worker ran the workflow.', {
    hint: `Upgrade every worker of the task queue. \`${commandLine('resume', id)}\` then runs the launch again.`,
  });
}
