import type { Stopped } from '../../agentctl/protocol.ts';
import type { Config } from '../../contract/config.ts';
import { milliseconds } from '../../contract/duration.ts';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import { addStep, type RunEnding, type StepReport } from '../../contract/steps.ts';
import { reportWait, reportWaitAfter, waitingFor } from '../../system/waits.ts';
import { readTurnEnd } from '../agents/turn-end.ts';
import type { OpenRun, RunContext } from '../context/run-context.ts';
import { reportOutcomeStatus, type StatusDependencies } from '../publishing/status.ts';
import { hasAgentStarted, resultOf, type RunRecord } from '../records/record.ts';
import { requireRun, type RunKey } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import { JOB_PREFIX, type Jobs } from '../runtime/jobs.ts';
import type { Log } from '../runtime/log.ts';
import type { Metrics } from '../runtime/metrics.ts';
import { warnOfSurvivors } from '../runtime/report.ts';
import type { Waits } from '../runtime/waits.ts';
import type { SpareFiller } from '../spares/fill.ts';
import { timesOf } from '../usage/runs.ts';
import { runClosed } from './perform.ts';
import { stopMachineUnlessInUse } from './stop-machine.ts';
import { hostFields, requestFields, type HostIdentity } from './run-input.ts';
import { saveAndRelease, type SaveDependencies } from './save-and-release.ts';
import { stopProcesses, type StopDependencies } from './stop-processes.ts';

export interface RunCloser {
  /**
   * Ends a run, whatever its outcome: no step may start any more, its processes are stopped, the agent's work is
   * recorded, and the workspace is released. A second call waits for the first, or returns what the first reported.
   */
  close: (key: RunKey, ending: RunEnding) => Promise<StepReport>;
  /** Closes a run whose workflow has closed without doing so, because it was terminated or had lost this host. */
  closeAbandoned: (launchId: string, run: RunRecord) => Promise<void>;
  /** Ends the snapshot or the cleanup script that a launch's closing is waiting for. The workspace then stays. */
  interrupt: (launchId: string) => Promise<void>;
}

interface CloseDependencies extends HostIdentity, SaveDependencies, StatusDependencies, StopDependencies {
  config: Config;
  records: Pick<RecordStore, 'read' | 'require' | 'update'>;
  jobs: Pick<Jobs, 'join' | 'abort' | 'has'>;
  waits: Pick<Waits, 'reporterFor'>;
  openRun: OpenRun;
  spareFiller: Pick<SpareFiller, 'refill'>;
  metrics: Pick<Metrics, 'stepEnded' | 'runEnded'>;
  log: Log;
}

export function createRunCloser(dependencies: CloseDependencies): RunCloser {
  const close: RunCloser['close'] = (key, ending) =>
    dependencies.jobs.join(`close ${key.runId}`, (signal) => closeRun(dependencies, key, ending, signal));
  return {
    close,
    interrupt: (id) =>
      dependencies.jobs.abort(
        JOB_PREFIX.closingStage(id),
        new LaunchFailure('STOPPED', 'A forced stop ended the snapshot or the cleanup script.'),
      ),
    async closeAbandoned(id, run) {
      if (run.end) return;
      const failure = Object.values(run.steps).find(({ outcome }) => outcome?.failure)?.outcome?.failure;
      await close({ id, runId: run.id }, failure ? { state: 'failed', failure } : { state: 'stopped' });
    },
  };
}

async function closeRun(dependencies: CloseDependencies, key: RunKey, ending: RunEnding, signal: AbortSignal) {
  const { records, jobs, waits, openRun, spareFiller, metrics, log } = dependencies;
  const { id, runId } = key;
  const startedAt = Date.now();
  // The agent must be stopped even if the record cannot be read or written. So that error is raised only afterwards.
  let isRestarted = false;
  const markClosed = () =>
    records.update(id, (record) => {
      const runRecord = requireRun(record, runId);
      isRestarted = runRecord.isClosed === true;
      runRecord.isClosed = true;
    });
  const isMarked = await markClosed().then(Boolean, () => false);
  const waiter = { signal, onWait: waits.reporterFor(runId) };
  await reportWait(jobs.abort(JOB_PREFIX.step(runId), runClosed()), waitingFor('the current step to end', waiter));
  const stopping = stopProcesses(dependencies, key, waiter);
  const graceMs = milliseconds(dependencies.config.timing.stopGrace);
  const stopped = await reportWaitAfter(graceMs, stopping, waitingFor('its processes to end', waiter));

  const record = await (isMarked ? records.require(id) : markClosed());
  const run = openRun(record, runId, { signal, defaultErrorCode: 'CLEANUP_FAILED' });
  const { state } = run;
  if (state.runRecord.end) return { ms: Date.now() - startedAt, found: state.runRecord.end.found };

  reportEnding(dependencies, run, ending, stopped);
  const { agent, ...usage } = readTurnEnd(dependencies.config, run, stopped.exits.agent);
  if (agent) run.report.add({ agent });
  await saveAndRelease(dependencies, run, stopped, isRestarted);
  await stopMachineUnlessInUse(dependencies, run).catch((error: unknown) => {
    signal.throwIfAborted();
    run.report.warn(messageOf(error));
  });
  run.report.add({ ...run.proxy?.summary() });
  // For a run that has completed, `publish` follows, and sets the status.
  if (run.report.values.state !== 'completed') await reportOutcomeStatus(dependencies, run, run.report.values);

  const report = { ms: Date.now() - startedAt, found: run.report.values };
  const step = ending.state === 'completed' ? 'snapshot' : 'failLaunch';
  const soFar = resultOf(state.record, state.runRecord);
  await state.update(({ runs }, runRecord) => {
    const end = { at: Date.now(), found: report.found, result: addStep(soFar, step, report) };
    Object.assign(runRecord, usage, { end });
    run.report.add(timesOf(runs.slice(0, runs.indexOf(runRecord) + 1)));
    end.result = addStep(soFar, step, report);
    delete runRecord.saved;
  });
  const result = resultOf(state.record, state.runRecord);
  metrics.stepEnded(step, report.ms);
  // A run that goes on to publish is counted with the outcome of that.
  if (result.state !== 'completed' || !state.runRecord.plan?.publish) metrics.runEnded(result);
  log('info', 'A run has ended', { launch: id, state: result.state, code: result.failure?.code });
  // Spares are normally refilled once the agent runs. A launch that failed before that has still used its spare.
  if (state.record.workspace?.spare && !hasAgentStarted(state.runRecord)) spareFiller.refill(state);
  return report;
}

function reportEnding(
  dependencies: HostIdentity,
  { state, report }: Pick<RunContext, 'state' | 'report'>,
  ending: RunEnding,
  { survivors }: Stopped,
): void {
  const { request, record, runRecord } = state;
  warnOfSurvivors(report, survivors);
  // `provision` normally reports these fields, but this run ended before that step did.
  if (!runRecord.plan)
    report.add({ ...requestFields(request), run: record.runs.indexOf(runRecord) + 1, ...hostFields(dependencies) });
  report.add(ending);
}
