import { snapshotSchema } from '../../contract/result.ts';
import { settleAll } from '../../system/promises.ts';
import { updateWorkspace, type RunContext } from '../context/run-context.ts';
import { recordWork, type RecordDependencies } from '../delivery/record-work.ts';
import { readOutputs } from '../snapshots/outputs.ts';

/** Takes the last snapshot of a run, reads its outputs, and records both. A second call only reports them again. */
export async function saveFinalWork(dependencies: RecordDependencies, run: RunContext, secrets: string[]) {
  const { state, report } = run;
  // After a crash the workspace may be half removed, so a recorded snapshot is never replaced.
  if (state.record.snapshot?.runId !== state.runId) {
    const [snapshot] = await settleAll([
      // With `never`, the snapshot is about to be the only copy of the work.
      recordWork(dependencies, run, { name: state.runId, secrets, readsAllBack: state.request.keep === 'never' }),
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
