import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { describeExecution, isClosed } from '../client/workflow-status.ts';
import { messageOf } from '../contract/failure.ts';
import type { Host } from '../host/host.ts';
import { lastRun, type LaunchRecord, type RunRecord } from '../host/records/record.ts';
import { runIdOfSupervisor } from '../host/records/turns.ts';
import { failLostSteps, type LostStepDependencies, type MissingSince } from './lost-steps.ts';
import { awaitedSupervisorOf, createReattachQueue } from './reattach-queue.ts';

type SweepDependencies = LostStepDependencies &
  Pick<Host, 'records' | 'locations' | 'processes' | 'closer' | 'sparePool' | 'temporal' | 'log'>;

interface RunCheck {
  runId: string;
  /** When the last check began. */
  at: number;
  isInProgress: boolean;
  missingSince: MissingSince;
}

interface DueRun {
  id: string;
  run: RunRecord;
  check: RunCheck;
}

const INTERVAL_MS = 1000;
/** Only a few of the runs that wait for their agents are checked each second, so the cost does not grow with their number. */
const WAITING_RUNS = { maxPerRound: 3, minIntervalMs: 2000 };

/**
 * Compares the host's open runs with Temporal, until the signal aborts. It closes each run whose workflow has closed: a
 * terminated workflow runs no clean-up, and neither does one that failed with `HOST_LOST`. It also fails lost steps.
 */
export async function sweep(host: SweepDependencies, client: Client, signal: AbortSignal): Promise<void> {
  const { records, liveActivities, locations, processes, closer, sparePool, log } = host;
  const checks = new Map<string, RunCheck>();
  const reattachQueue = createReattachQueue();

  /**
   * Loads a record into `openRuns`. If it is unreadable, the processes of the launch's closed runs are still stopped.
   */
  const loadRecord = (id: string) =>
    records.load(id).catch(async (error: unknown) => {
      log('warn', messageOf(error), { launch: id });
      const shouldStop = (supervisorId: string) =>
        describeExecution({ client }, id, runIdOfSupervisor(supervisorId)).then(
          (workflow) => workflow !== undefined && isClosed(workflow),
          () => false,
        );
      await processes.stopAll(locations.onHost(id), { signal, shouldStop });
      return undefined;
    });

  function connectToAgentctl(record: LaunchRecord, run: RunRecord): void {
    processes.supervisor(locations.of(record), run.id).connectInBackground();
  }

  async function checkRun(id: string, run: RunRecord, { missingSince }: RunCheck): Promise<void> {
    // A credential helper may be waiting for this worker to connect. It should not also have to wait for Temporal.
    if (mayAskForCredential(run)) {
      const record = await records.require(id);
      if (records.openRuns.get(id) === run) connectToAgentctl(record, run);
    }
    const workflow = await describeExecution({ client }, id, run.id);
    if (workflow && !isClosed(workflow)) return failLostSteps(host, client, workflow, missingSince);
    // A run that was started through another server or namespace may still be open there.
    if (!workflow && run.temporal !== host.temporal) return;
    log('info', 'Stopping a launch whose workflow has closed', { launch: id });
    await closer.closeAbandoned(id, run).finally(() => loadRecord(id));
  }

  /** Every run without a live activity, and a few that are waiting. A fast heartbeat does this check by itself. */
  function chooseRuns() {
    for (const [id, { runId }] of checks) if (records.openRuns.get(id)?.id !== runId) checks.delete(id);
    const [unattended, waiting] = [[], []] as [DueRun[], DueRun[]];
    for (const [id, run] of records.openRuns) {
      const check = checks.get(id) ?? { runId: run.id, at: Date.now(), isInProgress: false, missingSince: new Map() };
      checks.set(id, check);
      const live = liveActivities.of(run.id);
      if (check.isInProgress || live.some(({ hasFastHeartbeat }) => hasFastHeartbeat)) continue;
      if (live.length === 0) unattended.push({ id, run, check });
      else if (Date.now() - check.at >= WAITING_RUNS.minIntervalMs) waiting.push({ id, run, check });
    }
    return [
      ...reattachQueue.takeDue(unattended),
      ...waiting.sort((a, b) => a.check.at - b.check.at).slice(0, WAITING_RUNS.maxPerRound),
    ];
  }

  function queueIfWaiting(record: LaunchRecord): void {
    const [run, supervisor] = [lastRun(record), awaitedSupervisorOf(host, record)];
    if (!supervisor) return;
    if (mayAskForCredential(run)) connectToAgentctl(record, run);
    reattachQueue.add(run.id, supervisor.isAgentSeenWorking);
  }

  async function loadRecordsAndCleanSpares(): Promise<void> {
    for (const id of await records.ids()) {
      const record = signal.aborted ? undefined : await loadRecord(id);
      try {
        if (record && records.openRuns.has(id)) queueIfWaiting(record);
      } catch (error) {
        log('debug', 'The run will be reattached at once', { launch: id, error });
      }
    }
    records.markAllLoaded();
    await sparePool.cleanUp({ keepsOrphans: true }).catch((error: unknown) => {
      log('warn', `The clean-up of spares failed: ${messageOf(error)}`);
    });
  }

  async function checkInRounds(): Promise<void> {
    while (!signal.aborted) {
      for (const { id, run, check } of chooseRuns()) {
        Object.assign(check, { at: Date.now(), isInProgress: true });
        void checkRun(id, run, check)
          .catch((error: unknown) => {
            log('debug', 'The sweep will try again', { launch: id, error });
          })
          .finally(() => (check.isInProgress = false));
      }
      await sleep(INTERVAL_MS, undefined, { signal }).catch(() => undefined);
    }
  }

  // The agents that wait for this worker must not also wait for its housekeeping.
  await Promise.all([loadRecordsAndCleanSpares(), checkInRounds()]);
}

function mayAskForCredential(run: RunRecord): boolean {
  return run.credentials === 'managed' && run.plan !== undefined && !run.isClosed;
}
