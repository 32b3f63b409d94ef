import { describeCheckpoint } from '../../contract/checkpoint.ts';
import type { Result } from '../../contract/result.ts';
import { checkpointOf, lastRun, resultOf, type LaunchRecord } from '../records/record.ts';

interface Move {
  ownerNumber: number;
  /** The path of the new host's snapshot store. */
  store: string;
  /** When the old host last uploaded the record. */
  savedAt: number;
  /** Temporal's result of the launch's last run. */
  lastResult: Result | undefined;
}

/** A stored record as its new owner keeps it: with no workspace, no open run, and no path of the old host. */
export function toMovedRecord(record: LaunchRecord, { ownerNumber, store, savedAt, lastResult }: Move): LaunchRecord {
  const unstoredRun = findUnstoredRun(record, lastResult);
  for (const snapshot of [record.snapshot, record.start?.work?.snapshot]) if (snapshot) snapshot.repo = store;
  const run = lastRun(record);
  if (run.publication) run.publication.mayHaveOpened = true;
  if (!run.end) {
    const soFar = resultOf(record, run);
    const { takenAt } = checkpointOf(record)?.snapshot.checkpoint ?? {};
    const found = {
      state: 'failed',
      failure: {
        code: 'HOST_LOST',
        message: `The host ${soFar.host ?? ''} was lost, and another took the launch over.`,
      },
      checkpoint: takenAt === undefined ? undefined : describeCheckpoint(takenAt, savedAt),
    } as const;
    Object.assign(run, { isClosed: true, end: { at: savedAt, found, result: { ...soFar, ...found } } });
  }
  return {
    ...{ ...record, ownerNumber, unstoredRun, workspace: undefined, proxyPort: undefined },
    remote: record.remote && { ...record.remote, root: undefined, spare: undefined },
    // Another host's checkout at the same path is not the one whose settings were recorded.
    settingDigests: undefined,
  };
}

/** The last run, if its agent ran and the storage has neither a snapshot nor a checkpoint of it. */
function findUnstoredRun(record: LaunchRecord, lastResult: Result | undefined): LaunchRecord['unstoredRun'] {
  const { run, steps = [] } = lastResult ?? {};
  if (run === undefined || !steps.some(({ name, failed }) => name === 'startAgent' && !failed))
    return record.unstoredRun;
  const stored = record.runs[run - 1];
  if (stored && (stored.end ?? checkpointOf(record)?.snapshot.checkpoint?.runId === stored.id))
    return record.unstoredRun;
  return { run, snapshot: record.snapshot?.commit };
}
