import { snapshotSchema } from '../../contract/result.ts';
import { settleAll } from '../../system/promises.ts';
import { updateWorkspace } from '../context/run-context.ts';
import type { GrantBroker } from '../delivery/host-access.ts';
import { recordWork, type RecordContext } from '../delivery/record-work.ts';
import { readOutputs } from '../snapshots/outputs.ts';
import type { SnapshotStore } from '../snapshots/store.ts';

/** Takes the last snapshot of a run, reads its outputs, and records both. A second call only reports them again. */
export async function saveFinalWork(broker: GrantBroker, run: RecordContext, store: SnapshotStore, secrets: string[]) {
  const { state, report } = run;
  // After a crash the workspace may be half removed, so a recorded snapshot is never replaced.
  if (state.record.snapshot?.runId !== state.runId) {
    const [snapshot] = await settleAll([
      recordWork(broker, run, store, { name: state.runId, secrets }),
      updateWorkspace(run, { worked: true, isUnsaved: true }),
      readOutputs(run, secrets),
    ]);
    await state.update((record, runRecord) => {
      record.snapshot = { ...snapshot, runId: state.runId };
      if (record.workspace) delete record.workspace.isUnsaved;
      runRecord.saved = { ...report.values, snapshot: snapshotSchema.parse(snapshot) };
    });
  }
  report.add(state.runRecord.saved ?? {});
}
