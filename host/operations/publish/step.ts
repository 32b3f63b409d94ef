// `publish` as the last step of a run. The run is closed by then, so this step changes the result that its record holds.
import { toFailure } from '../../../contract/failure.ts';
import type { ResultUpdate } from '../../../contract/result.ts';
import { addStep, type RunEnding, type StepName, type StepReport } from '../../../contract/steps.ts';
import { reportOutcomeStatus } from '../../publishing/status.ts';
import { findRun, type StepOutcome } from '../../records/record.ts';
import { requireRun, type RunKey } from '../../records/run-state.ts';
import type { RecordStore } from '../../records/store.ts';
import { WorkerShutdownError } from '../../runtime/jobs.ts';
import type { Metrics } from '../../runtime/metrics.ts';
import { stopOperation, type StopDependencies } from '../shared/stop.ts';
import { publishLaunch, type PublishDependencies } from './publish.ts';

export type PublishStepDependencies = PublishDependencies &
  StopDependencies & {
    records: Pick<RecordStore, 'update'>;
    metrics: Pick<Metrics, 'stepEnded' | 'runEnded'>;
  };

export async function publishStep(dependencies: PublishStepDependencies, key: RunKey): Promise<StepOutcome> {
  const startedAt = Date.now();
  const { failure, warnings } = await tryToPublish(dependencies, key);
  const { published } = requireRun(await dependencies.records.require(key.id), key.runId).publication ?? {};
  const found: ResultUpdate = { published, warnings, ...(!failure && { state: 'completed' }) };
  const outcome = { ms: Date.now() - startedAt, found, failure };
  dependencies.metrics.stepEnded('publish', outcome.ms);
  if (failure?.code !== 'STOPPED') await addToResult(dependencies, key, 'publish', outcome);
  return outcome;
}

async function tryToPublish(dependencies: PublishDependencies, { id, runId }: RunKey) {
  try {
    return { warnings: (await publishLaunch(dependencies, { id, operationId: runId })).warnings };
  } catch (error) {
    if (error instanceof WorkerShutdownError) throw error;
    return { failure: { ...toFailure(error, 'PUBLISH_FAILED'), step: 'publish' as const } };
  }
}

/**
 * Ends a run that had completed, and whose publishing has failed or was stopped. Publishing that has begun to write is
 * finished first. Returns undefined for any other run.
 */
export async function endPublishing(
  dependencies: PublishStepDependencies,
  key: RunKey,
  ending: RunEnding,
): Promise<StepReport | undefined> {
  const { records, jobs, openRun } = dependencies;
  const { id, runId } = key;
  const { plan, end } = findRun(await records.read(id).catch(() => undefined), runId) ?? {};
  if (!plan?.publish || end?.found.state !== 'completed') return undefined;
  return jobs.join(`end publishing ${runId}`, async (signal) => {
    const startedAt = Date.now();
    // Temporal may still deliver the step after this.
    if (ending.state === 'stopped')
      await records.update(id, (record) =>
        Object.assign(requireRun(record, runId).publication ?? {}, { isStopped: true }),
      );
    const isLate =
      ending.state === 'stopped' && !(await stopOperation(dependencies, { id, operationId: runId, isRemoval: false }));
    const { failure } = isLate ? await tryToPublish(dependencies, key) : {};
    const run = openRun(await records.require(id), runId, {
      signal,
      defaultErrorCode: 'PUBLISH_FAILED',
      isOnHost: true,
    });
    if (isLate) run.report.warn(failure?.message ?? 'The stop came too late: the work was published.');
    if (!isLate || failure) await reportOutcomeStatus(dependencies, run, ending);
    run.report.add({ ...ending, published: run.state.runRecord.publication?.published });
    const report = { ms: Date.now() - startedAt, found: run.report.values };
    await addToResult(dependencies, key, 'failLaunch', report);
    return report;
  });
}

async function addToResult(
  { records, metrics }: PublishStepDependencies,
  { id, runId }: RunKey,
  step: StepName,
  outcome: StepOutcome,
): Promise<void> {
  await records.update(id, (record) => {
    const { end } = requireRun(record, runId);
    if (!end || end.result.steps.some(({ name }) => name === step)) return;
    const { failure } = outcome;
    end.result = { ...addStep(end.result, step, outcome), ...(failure && { state: 'failed', failure }) };
    // After a failure, `failLaunch` follows.
    if (!failure) metrics.runEnded(end.result);
  });
}
