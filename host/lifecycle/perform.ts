import { LaunchFailure, toFailure, type FailureCode } from '../../contract/failure.ts';
import type { StepName } from '../../contract/steps.ts';
import type { Host } from '../host.ts';
import type { Outcome } from '../records/record.ts';
import { explainedByMachine } from './machine-failure.ts';
import { redoIfCut } from './connection-loss.ts';
import { openRun, type Run, type RunKey } from '../context/run-context.ts';

export interface Step {
  name: StepName;
  /** The code of a failure that has no more exact one. */
  failsAs: FailureCode;
  work(run: Run, attempt: Attempt): Promise<void>;
}

export interface Attempt {
  /** When the step first began, so that a restart moves no deadline. */
  startedAt: number;
  /** A worker died in this step, and may have left its work half done. */
  isRedone: boolean;
}

export interface Dispatch extends RunKey {
  place: number;
  onProgress?: (text: string) => void;
}

/**
 * Gives a step one outcome, however often it is dispatched: the recorded one, that of the work which is still going
 * on, or else a new one, which is on disk before anyone hears of it.
 */
export function perform(host: Host, step: Step, { id, runId, place, onProgress }: Dispatch): Promise<Outcome> {
  return host.jobs.join(stepsOf(runId) + String(place), async (signal) => {
    const run = openRun(host, await host.records.require(id), runId, { signal, failsAs: step.failsAs, onProgress });
    const before = run.own.steps[place];
    if (before?.outcome) return before.outcome;

    const begun = before ?? { name: step.name, startedAt: Date.now() };
    await run.update((_, own) => {
      if (own.isClosed) throw runClosed();
      own.steps[place] = begun;
    });

    let failure;
    try {
      await redoIfCut(run, (wasCut) =>
        step.work(run, { startedAt: begun.startedAt, isRedone: wasCut || before !== undefined }),
      );
    } catch (error) {
      signal.throwIfAborted();
      failure = { ...(await explainedByMachine(run, toFailure(error, step.failsAs))), step: step.name };
    }
    const outcome = { ms: Date.now() - begun.startedAt, found: run.findings, failure };
    host.metrics.stepEnded(step.name, outcome.ms);
    host.log('info', 'A step has ended', { launch: id, step: step.name, ms: outcome.ms, code: failure?.code });
    try {
      await run.update((_, own) => (own.steps[place] = { ...begun, outcome }));
    } catch (error) {
      // A full disk fails the step and this write alike, and the first is the one to tell of.
      if (!failure) throw error;
    }
    return outcome;
  });
}

/** What the keys of a run's steps start with, among the host's jobs. */
export function stepsOf(runId: string): string {
  return `step ${runId} `;
}

export function runClosed(): LaunchFailure {
  return new LaunchFailure('STOPPED', 'The launch was stopped.');
}
