import type { Stopped } from '../../agentctl/protocol.ts';
import { toFailure, type FailureCode } from '../../contract/failure.ts';
import { snapshotSchema, type Result } from '../../contract/result.ts';
import { addStep, type RunEnding, type StepReport } from '../../contract/steps.ts';
import { allOf } from '../../system/promises.ts';
import { noteAgentExit } from '../agents/outcome.ts';
import type { Host } from '../host.ts';
import { findRun, hasAgentStarted, resultOf, type RunRecord } from '../records/record.ts';
import { redoIfCut } from './connection-loss.ts';
import { takeSnapshot } from '../snapshots/capture.ts';
import { readOutputs } from '../snapshots/outputs.ts';
import { refillSpares } from '../spares/fill.ts';
import { noteMovedHead } from '../workspaces/claim.ts';
import { releaseWorkspace } from '../workspaces/release.ts';
import { echo, whereabouts } from './run-input.ts';
import { runClosed, stepsOf } from './perform.ts';
import { agentctlFolder, placeOf, placeOnHost, type Place } from '../machines/location.ts';
import { markWorkspace, openRun, runIn, type Run, type RunKey } from '../context/run-context.ts';
import { NOTHING_RAN, stopProcesses } from '../processes/processes.ts';

/**
 * The one way in which a run ends, well or badly: no step may start any more, what runs is stopped, the agent's work is
 * recorded, and the workspace is released. A second call joins the first, or returns what that found.
 */
export function closeRun(host: Host, key: RunKey, ending: RunEnding): Promise<StepReport> {
  const { id, runId } = key;
  const startedAt = Date.now();
  return host.jobs.join(`close ${runId}`, async (signal) => {
    // A record that cannot be written, or read, must not leave an agent running: that error comes later.
    const markClosed = () => host.records.update(id, (record) => (runIn(record, runId).isClosed = true));
    const isMarked = await markClosed().then(Boolean, () => false);
    await host.jobs.abort(stepsOf(runId), runClosed());
    const stopped = await stopRun(host, key, signal);
    const { survivors } = stopped;

    const record = await (isMarked ? host.records.require(id) : markClosed());
    const run = openRun(host, record, runId, { signal, failsAs: 'CLEANUP_FAILED' });
    if (run.own.end) return { ms: Date.now() - startedAt, found: run.own.end.found };
    if (survivors.length > 0) run.warn(`These processes could not be ended: ${survivors.join(', ')}.`);

    await windUp(run, ending, stopped);
    const report = { ms: Date.now() - startedAt, found: run.findings };
    const step = ending.state === 'completed' ? 'snapshot' : 'failLaunch';
    const result = addStep(resultOf(run.record, run.own), step, report);
    await run.update((_, own) => (own.end = { at: Date.now(), found: report.found, result }));
    host.metrics.stepEnded(step, report.ms);
    tellOfEnd(host, result);
    // A launch that failed has used its spare up all the same.
    if (run.record.workspace?.spare && !hasAgentStarted(run.own)) refillSpares(run);
    return report;
  });
}

function tellOfEnd({ metrics, log }: Host, result: Result): void {
  metrics.runEnded(result);
  log('info', 'A run has ended', { launch: result.id, state: result.state, code: result.failure?.code });
}

/** For a launch whose workflow has closed. One that was terminated, or gave the host up, never said so. */
export async function closeAbandonedRun(host: Host, id: string, run: RunRecord): Promise<void> {
  if (run.end) return;
  const failure = Object.values(run.steps).find(({ outcome }) => outcome?.failure)?.outcome?.failure;
  await closeRun(host, { id, runId: run.id }, failure ? { state: 'failed', failure } : { state: 'stopped' });
}

/** A remote launch has an agentctl on the host too, for the worker's own fetches. */
async function stopRun(host: Host, { id, runId }: RunKey, signal: AbortSignal): Promise<Stopped> {
  const stop = (place: Place) => stopProcesses(host, place, agentctlFolder(place, runId), signal);
  const onHost = await stop(placeOnHost(host, id));
  const record = await host.records.read(id);
  if (!record?.remote) return onHost;
  const own = findRun(record, runId);
  return own?.plan && !own.end && record.workspace?.state !== 'removed'
    ? stop(placeOf(host, record, signal))
    : NOTHING_RAN;
}

async function windUp(run: Run, ending: RunEnding, { exits: { agent }, tokens }: Stopped): Promise<void> {
  const { request, record, own } = run;
  // A run that was stopped before `provision` has said nothing of itself yet.
  if (!own.plan) run.found({ ...echo(request), run: record.runs.indexOf(own) + 1, ...whereabouts(run.host) });
  run.found(ending);
  noteAgentExit(run, agent);
  // Either witness is enough: a step can be cut short after the start, and agentctl's files can be lost.
  const hasWorked = hasAgentStarted(own) || (agent !== undefined && agent.kind !== 'unstartable');
  if (hasWorked) await attempt(run, 'SNAPSHOT_FAILED', () => saveWork(run, tokens));
  else await attempt(run, 'CLEANUP_FAILED', noteMovedHead);
  // On a full disk the record may not even say that there is work.
  if (!hasWorked || run.own.saved) await attempt(run, 'CLEANUP_FAILED', releaseWorkspace);
}

async function saveWork(run: Run, tokens: string[]): Promise<void> {
  const { runId } = run;
  // A second dispatch must not record a workspace that the first had begun to remove.
  if (run.record.snapshot?.runId !== runId) {
    const [taken] = await allOf([
      takeSnapshot(run),
      markWorkspace(run, { worked: true, isUnsaved: true }),
      readOutputs(run, tokens),
    ]);
    await run.update((record, own) => {
      record.snapshot = { ...taken, runId };
      if (record.workspace) delete record.workspace.isUnsaved;
      own.saved = { ...run.findings, snapshot: snapshotSchema.parse(taken) };
    });
  }
  run.found(run.own.saved ?? {});
}

/** Trouble on the way out fails a run that had gone well, but never hides why another one ended. */
async function attempt(run: Run, failsAs: FailureCode, work: (run: Run) => Promise<void>): Promise<void> {
  try {
    await redoIfCut(run, () => work(run));
  } catch (error) {
    run.signal.throwIfAborted();
    const failure = toFailure(error, failsAs);
    if (run.findings.state === 'completed') run.found({ state: 'failed', failure: { ...failure, step: 'snapshot' } });
    else
      run.warn(`${failure.code}: ${failure.message}${failure.code === 'PROCESS_LOST' ? '' : ' The workspace stays.'}`);
  }
}
