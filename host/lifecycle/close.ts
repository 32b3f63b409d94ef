import type { Stopped } from '../../agentctl/protocol.ts';
import { toFailure } from '../../contract/failure.ts';
import type { FailureCode } from '../../contract/failure-codes.ts';
import { addStep, type RunEnding, type StepReport } from '../../contract/steps.ts';
import { reportAgentExit } from '../agents/outcome.ts';
import type { OpenRun, RunContext } from '../context/run-context.ts';
import type { GrantBroker } from '../delivery/host-access.ts';
import type { Location, Locations } from '../machines/location.ts';
import type { Processes } from '../processes/processes.ts';
import { NOTHING_RAN } from '../processes/supervisor.ts';
import { findRun, hasAgentStarted, resultOf, type RunRecord } from '../records/record.ts';
import { requireRun, type RunKey } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import { JOB_PREFIX, type Jobs } from '../runtime/jobs.ts';
import type { Log } from '../runtime/log.ts';
import type { Metrics } from '../runtime/metrics.ts';
import type { SnapshotStores } from '../snapshots/store.ts';
import type { SpareFiller } from '../spares/fill.ts';
import { recordMovedHead } from '../workspaces/claim.ts';
import { releaseWorkspace, type ReleaseDependencies } from '../workspaces/release.ts';
import { redoOnConnectionLoss } from './connection-loss.ts';
import { runClosed } from './perform.ts';
import { hostFields, requestFields, type HostIdentity } from './run-input.ts';
import { saveFinalWork } from './save-work.ts';

export interface RunCloser {
  /**
   * Ends a run, whatever its outcome: no step may start any more, its processes are stopped, the agent's work is
   * recorded, and the workspace is released. A second call waits for the first, or returns what the first reported.
   */
  close: (key: RunKey, ending: RunEnding) => Promise<StepReport>;
  /** Closes a run whose workflow has closed without doing so, because it was terminated or had lost this host. */
  closeAbandoned: (launchId: string, run: RunRecord) => Promise<void>;
}

interface CloseDependencies extends HostIdentity, ReleaseDependencies {
  records: Pick<RecordStore, 'read' | 'require' | 'update'>;
  jobs: Pick<Jobs, 'join' | 'abort'>;
  locations: Locations;
  processes: Pick<Processes, 'supervisor'>;
  openRun: OpenRun;
  snapshots: Pick<SnapshotStores, 'open'>;
  spareFiller: Pick<SpareFiller, 'refill'>;
  broker: GrantBroker;
  /** The secrets that the worker knows. */
  secrets: () => string[];
  metrics: Pick<Metrics, 'stepEnded' | 'runEnded'>;
  log: Log;
}

export function createRunCloser(dependencies: CloseDependencies): RunCloser {
  const close: RunCloser['close'] = (key, ending) =>
    dependencies.jobs.join(`close ${key.runId}`, (signal) => closeRun(dependencies, key, ending, signal));
  return {
    close,
    async closeAbandoned(id, run) {
      if (run.end) return;
      const failure = Object.values(run.steps).find(({ outcome }) => outcome?.failure)?.outcome?.failure;
      await close({ id, runId: run.id }, failure ? { state: 'failed', failure } : { state: 'stopped' });
    },
  };
}

async function closeRun(dependencies: CloseDependencies, key: RunKey, ending: RunEnding, signal: AbortSignal) {
  const { records, jobs, openRun, spareFiller, metrics, log } = dependencies;
  const { id, runId } = key;
  const startedAt = Date.now();
  // The agent must be stopped even if the record cannot be read or written. So that error is raised only afterwards.
  const markClosed = () => records.update(id, (record) => (requireRun(record, runId).isClosed = true));
  const isMarked = await markClosed().then(Boolean, () => false);
  await jobs.abort(JOB_PREFIX.step(runId), runClosed());
  const stopped = await stopProcesses(dependencies, key, signal);

  const record = await (isMarked ? records.require(id) : markClosed());
  const run = openRun(record, runId, { signal, defaultErrorCode: 'CLEANUP_FAILED' });
  const { state } = run;
  if (state.runRecord.end) return { ms: Date.now() - startedAt, found: state.runRecord.end.found };

  reportEnding(dependencies, run, ending, stopped);
  await saveAndRelease(dependencies, run, stopped);

  const report = { ms: Date.now() - startedAt, found: run.report.values };
  const step = ending.state === 'completed' ? 'snapshot' : 'failLaunch';
  const result = addStep(resultOf(state.record, state.runRecord), step, report);
  await state.update((_, runRecord) => (runRecord.end = { at: Date.now(), found: report.found, result }));
  metrics.stepEnded(step, report.ms);
  metrics.runEnded(result);
  log('info', 'A run has ended', { launch: id, state: result.state, code: result.failure?.code });
  // Spares are normally refilled once the agent runs. A launch that failed before that has still used its spare.
  if (state.record.workspace?.spare && !hasAgentStarted(state.runRecord)) spareFiller.refill(state);
  return report;
}

/** A remote launch also has an agentctl on the worker's host, which gives credentials to the worker's own fetches. */
async function stopProcesses(
  { records, locations, processes }: Pick<CloseDependencies, 'records' | 'locations' | 'processes'>,
  { id, runId }: RunKey,
  signal: AbortSignal,
): Promise<Stopped> {
  const stopAt = (location: Location) => processes.supervisor(location, runId, signal).stop();
  const onHost = await stopAt(locations.onHost(id));
  const record = await records.read(id);
  if (!record?.remote) return onHost;
  const run = findRun(record, runId);
  const mayHaveProcesses = run?.plan && !run.end && record.workspace?.state !== 'removed';
  return mayHaveProcesses ? stopAt(locations.of(record, signal)) : NOTHING_RAN;
}

function reportEnding(
  identity: HostIdentity,
  { state, report }: Pick<RunContext, 'state' | 'report'>,
  ending: RunEnding,
  { survivors, exits }: Stopped,
): void {
  const { request, record, runRecord } = state;
  if (survivors.length > 0) report.warn(`These processes could not be ended: ${survivors.join(', ')}.`);
  // `provision` normally reports these fields, but this run ended before that step did.
  if (!runRecord.plan)
    report.add({ ...requestFields(request), run: record.runs.indexOf(runRecord) + 1, ...hostFields(identity) });
  report.add(ending);
  reportAgentExit(report, request.agent.name, exits.agent);
}

async function saveAndRelease(dependencies: CloseDependencies, run: RunContext, { exits: { agent }, tokens }: Stopped) {
  const { broker, snapshots, secrets } = dependencies;
  // The agent ran if the record or agentctl's exit file says so. A crash can lose either one.
  const hasAgentRun = hasAgentStarted(run.state.runRecord) || (agent !== undefined && agent.kind !== 'unstartable');
  const save = (current: RunContext) =>
    saveFinalWork(broker, current, snapshots.open(current), [...secrets(), ...tokens]);
  if (hasAgentRun) await reportingErrors(run, 'SNAPSHOT_FAILED', save);
  else await reportingErrors(run, 'CLEANUP_FAILED', recordMovedHead);
  // If the work was not saved, the workspace stays. On a full disk, the record may not even say that it holds work.
  if (hasAgentRun && !run.state.runRecord.saved) return;
  await reportingErrors(run, 'CLEANUP_FAILED', (current) => releaseWorkspace(dependencies, current));
}

/**
 * Runs one stage of closing. An error fails a run that had succeeded. For any other run it becomes a warning, so that
 * it does not hide the original failure.
 */
async function reportingErrors(
  run: Pick<RunContext, 'report' | 'signal' | 'reopen'>,
  defaultErrorCode: FailureCode,
  work: (run: RunContext) => Promise<void>,
): Promise<void> {
  const { report } = run;
  try {
    await redoOnConnectionLoss(run, (current) => work(current));
  } catch (error) {
    run.signal.throwIfAborted();
    const failure = toFailure(error, defaultErrorCode);
    const note = failure.code === 'PROCESS_LOST' ? '' : ' The workspace stays.';
    if (report.values.state === 'completed') report.add({ state: 'failed', failure: { ...failure, step: 'snapshot' } });
    else report.warn(`${failure.code}: ${failure.message}${note}`);
  }
}
