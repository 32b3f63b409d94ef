import { snapshotSchema } from '../../contract/result.ts';
import { settleAll } from '../../system/promises.ts';
import { updateWorkspace, type RunContext } from '../context/run-context.ts';
import type { LaunchRecord, RunRecord } from '../records/record.ts';
import { readOutputs } from '../snapshots/outputs.ts';
import { recordWork, type RecordDependencies } from './record-work.ts';

/** The agent's work at one moment, before it is written to the launch's record. */
export interface TakenWork {
  tree: string;
  /** Why each required output could not be read. */
  unreadable: Map<string, string>;
  /** Makes it the run's last snapshot, with all that the run's report has by then. */
  save: (record: LaunchRecord, runRecord: RunRecord) => void;
}

/** Takes a snapshot under the ref `name`, and adds the output files to the run's report. */
export async function takeWork(
  dependencies: RecordDependencies,
  run: RunContext,
  name: string,
  secrets: string[],
): Promise<TakenWork> {
  const { state, report } = run;
  const [snapshot, unreadable] = await settleAll([
    // With `never`, the snapshot is about to be the only copy of the work.
    recordWork(dependencies, run, { name, secrets, readsAllBack: state.request.keep === 'never' }),
    readOutputs(run, secrets),
    updateWorkspace(run, { worked: true, isUnsaved: true }),
  ]);
  return {
    tree: snapshot.tree,
    unreadable,
    save(record, runRecord) {
      record.snapshot = { ...snapshot, runId: state.runId };
      if (record.workspace) delete record.workspace.isUnsaved;
      runRecord.saved = { ...report.values, snapshot: snapshotSchema.parse(snapshot) };
    },
  };
}

/**
 * Takes the last snapshot of a run, and reports it. If the run has one already, that stays: it is the one that was checked,
 * or after a crash the workspace may be half removed.
 */
export async function saveFinalWork(dependencies: RecordDependencies, run: RunContext, secrets: string[]) {
  const { state, report } = run;
  if (state.record.snapshot?.runId !== state.runId)
    await state.update((await takeWork(dependencies, run, state.runId, secrets)).save);
  const { warnings = [], ...saved } = state.runRecord.saved ?? {};
  report.add(saved);
  for (const warning of warnings) if (!report.values.warnings?.includes(warning)) report.warn(warning);
}
