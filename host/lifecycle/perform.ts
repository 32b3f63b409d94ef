import { LaunchFailure, toFailure } from '../../contract/failure.ts';
import type { FailureCode } from '../../contract/failure-codes.ts';
import type { StepName } from '../../contract/step-names.ts';
import type { OpenRun, RunContext } from '../context/run-context.ts';
import { withDeniedHosts } from '../proxy/denied-hint.ts';
import type { LaunchRecord, StepOutcome } from '../records/record.ts';
import type { RunKey } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import { JOB_PREFIX, type Jobs } from '../runtime/jobs.ts';
import type { Log } from '../runtime/log.ts';
import type { Metrics } from '../runtime/metrics.ts';
import type { Waits } from '../runtime/waits.ts';
import type { StepAttempt } from '../workspaces/provider.ts';
import { redoOnConnectionLoss } from './connection-loss.ts';
import { addMachineCause } from './machine-failure.ts';

export interface Step {
  name: StepName;
  /** The code of a failure that has no more specific one. */
  defaultErrorCode: FailureCode;
  work: (run: RunContext, attempt: StepAttempt) => Promise<void>;
  /**
   * A change to the record after which `work` could not be done again. It is written together with the step's success,
   * so that no crash can fall between the two.
   */
  withSuccess?: (record: LaunchRecord) => void;
}

export interface StepDispatch extends RunKey {
  /** The step's position in its run. A step that is scheduled again has the same one. */
  stepIndex: number;
}

export interface StepDependencies {
  records: Pick<RecordStore, 'require'>;
  jobs: Pick<Jobs, 'join'>;
  waits: Pick<Waits, 'setProgress'>;
  openRun: OpenRun;
  metrics: Pick<Metrics, 'stepEnded'>;
  log: Log;
}

/**
 * Gives a step exactly one outcome, however often Temporal dispatches it. Returns the recorded outcome if there is one,
 * waits for the work if it is in progress, and otherwise starts it. A new outcome is written to disk before it is
 * returned.
 */
export function performStep(dependencies: StepDependencies, step: Step, dispatch: StepDispatch): Promise<StepOutcome> {
  const { records, jobs, waits, openRun, metrics, log } = dependencies;
  const { name, defaultErrorCode } = step;
  const { id, runId, stepIndex } = dispatch;
  const onProgress = (text: string) => {
    waits.setProgress(runId, text);
  };
  return jobs.join(JOB_PREFIX.step(runId) + String(stepIndex), async (signal) => {
    const run = openRun(await records.require(id), runId, { signal, defaultErrorCode, onProgress });
    const earlier = run.state.runRecord.steps[stepIndex];
    if (earlier?.outcome) return earlier.outcome;

    const started = earlier ?? { name, startedAt: Date.now() };
    const { startedAt } = started;
    await run.state.update((_, runRecord) => {
      if (runRecord.isClosed) throw runClosed();
      runRecord.steps[stepIndex] = started;
    });

    let failure;
    try {
      // Each step begins a phase of the launch, with its own hosts. `provision` starts the proxy itself.
      if (name !== 'provision') await run.proxy?.update();
      await redoOnConnectionLoss(run, (current, wasInterrupted) =>
        step.work(current, { startedAt, isRedone: wasInterrupted || earlier !== undefined }),
      );
    } catch (error) {
      signal.throwIfAborted();
      const cause = await addMachineCause(run.reopen(), toFailure(error, defaultErrorCode));
      failure = { ...withDeniedHosts(cause, run.proxy?.refusals()), step: name };
    } finally {
      waits.setProgress(runId, undefined);
    }
    const refSeenAt = name === 'fetchRef' ? run.state.runRecord.refSeenAt : undefined;
    const outcome = { ms: Date.now() - startedAt, found: run.report.values, failure, refSeenAt };
    metrics.stepEnded(name, outcome.ms);
    log('info', 'A step has ended', { launch: id, step: name, ms: outcome.ms, code: failure?.code });
    try {
      await run.state.update((record, runRecord) => {
        runRecord.steps[stepIndex] = { ...started, outcome };
        if (!outcome.failure) step.withSuccess?.(record);
      });
    } catch (error) {
      // A full disk fails both the step and this write. The step's failure is the one to report.
      if (!failure) throw error;
    }
    return outcome;
  });
}

export function runClosed(): LaunchFailure {
  return new LaunchFailure('STOPPED', 'The launch was stopped.');
}
