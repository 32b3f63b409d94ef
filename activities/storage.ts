// How activities use the shared storage. Without one, none of this does anything.
import type { StepReport } from '../contract/steps.ts';
import type { Host } from '../host/host.ts';
import { ensureLaunch, readStoredRecord } from '../host/ownership/take-over.ts';
import { checkpointOf } from '../host/records/record.ts';
import { JOB_PREFIX } from '../host/runtime/jobs.ts';
import { findStoredLaunch } from '../host/storage/listing.ts';
import { withHeartbeat } from './activity.ts';
import type { Fleet } from './fleet.ts';

const LOOKUP_MS = 4000;

/** Copies a launch to the host if it has just become the owner. It is a job of the operation, so that a stop ends it. */
export async function fetchForOperation(host: Host, fleet: Fleet, id: string, operationId: string): Promise<void> {
  if (!host.storage) return;
  const onWait = host.waits.reporterFor(operationId);
  await host.jobs.join(`${JOB_PREFIX.operation}${operationId} fetch`, (signal) =>
    ensureLaunch(host, id, { signal, onWait, readLastResult: () => fleet.lastResultOf(id, operationId) }),
  );
}

/** Uploads a run that has ended, and adds to its last report what the storage still lacks. */
export async function withUpload<Report extends StepReport>(
  { storage }: Host,
  id: string,
  report: Report,
): Promise<Report> {
  if (!storage) return report;
  const { warnings = [], ...update } = await storage.flush(id);
  return {
    ...report,
    found: { ...report.found, ...update, warnings: [...(report.found.warnings ?? []), ...warnings] },
  };
}

/** Looks up what the storage has of the calling run, whose host was lost. It changes nothing. */
export const findStoredWork =
  (host: Host) =>
  ({ hostId }: { hostId?: string }): Promise<{ isStored: boolean; checkpointAt?: number }> =>
    withHeartbeat(host, 'STORAGE_UNAVAILABLE', async ({ id, runId }) => {
      const stored = await host.storage?.within(LOOKUP_MS, async (storage) => {
        const launch = await findStoredLaunch(storage, id, hostId);
        return launch && readStoredRecord(storage, launch);
      });
      const { checkpoint } = (stored && checkpointOf(stored.record)?.snapshot) ?? {};
      return {
        isStored: stored !== undefined,
        checkpointAt: checkpoint?.runId === runId ? checkpoint.takenAt : undefined,
      };
    });
