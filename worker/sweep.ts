import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowNotFoundError, type Client } from '@temporalio/client';
import { isClosed } from '../client/workflow-status.ts';
import { messageOf } from '../contract/failure.ts';
import type { Host } from '../host/host.ts';
import type { RunRecord } from '../host/records/record.ts';
import { runIdOfSupervisor } from '../host/records/turns.ts';

type SweepDependencies = Pick<
  Host,
  'records' | 'jobs' | 'locations' | 'processes' | 'closer' | 'sparePool' | 'temporal' | 'log'
>;

const INTERVAL_MS = 1000;

/**
 * Closes every run whose workflow has closed, until the signal aborts. A terminated workflow runs no clean-up, and
 * neither does a workflow that failed with `HOST_LOST`. Temporal is asked only about the few runs that have no live
 * activity.
 */
export async function sweep(host: SweepDependencies, client: Client, signal: AbortSignal): Promise<void> {
  const { records, jobs, locations, processes, closer, sparePool, log } = host;
  const checking = new Set<string>();

  /**
   * Loads a record into `openRuns`. If it is unreadable, the processes of the launch's closed runs are still stopped.
   */
  const loadRecord = (id: string) =>
    records.load(id).catch(async (error: unknown) => {
      log('warn', messageOf(error), { launch: id });
      const shouldStop = (supervisorId: string) =>
        hasClosed(id, { id: runIdOfSupervisor(supervisorId), temporal: '' }).catch(() => false);
      await processes.stopAll(locations.onHost(id), { signal, shouldStop });
    });

  async function checkRun(id: string, run: RunRecord): Promise<void> {
    // A credential helper may be waiting for this worker to connect. It should not also have to wait for Temporal.
    if (run.credentials === 'managed' && run.plan && !run.isClosed) {
      const record = await records.require(id);
      if (records.openRuns.get(id) === run) processes.supervisor(locations.of(record), run.id).connectInBackground();
    }
    if (!(await hasClosed(id, run))) return;
    log('info', 'Stopping a launch whose workflow has closed', { launch: id });
    await closer.closeAbandoned(id, run).finally(() => loadRecord(id));
  }

  async function hasClosed(id: string, run: Pick<RunRecord, 'id' | 'temporal'>): Promise<boolean> {
    try {
      return isClosed(await client.workflow.getHandle(id, run.id).describe());
    } catch (error) {
      // A run that was started through another server or namespace may still be open there.
      if (error instanceof WorkflowNotFoundError) return run.temporal === host.temporal;
      throw error;
    }
  }

  for (const id of await records.ids()) if (!signal.aborted) await loadRecord(id);
  records.markAllLoaded();
  await sparePool.cleanUp().catch((error: unknown) => {
    log('warn', `The clean-up of spares failed: ${messageOf(error)}`);
  });
  while (!signal.aborted) {
    const active = jobs.runsWithActivity();
    for (const [id, run] of records.openRuns) {
      if (checking.has(id) || active.has(run.id)) continue;
      checking.add(id);
      void checkRun(id, run)
        .catch((error: unknown) => {
          log('debug', 'The sweep will try again', { launch: id, error });
        })
        .finally(() => checking.delete(id));
    }
    await sleep(INTERVAL_MS, undefined, { signal }).catch(() => undefined);
  }
}
