import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowNotFoundError, type Client } from '@temporalio/client';
import { messageOf } from '../contract/failure.ts';
import type { Host } from '../host/host.ts';
import type { RunRecord } from '../host/records/record.ts';
import { closeAbandonedRun } from '../host/lifecycle/close.ts';
import { agentctlFolder, placeOf, placeOnHost } from '../host/machines/location.ts';
import { stopAll } from '../host/processes/processes.ts';
import { tidySpares } from '../host/spares/pool.ts';

const EVERY_MS = 1000;

/**
 * A terminated workflow runs no clean-up, and one that gave this host up cannot. So the worker closes every run whose
 * workflow has closed. It asks Temporal only about runs that no activity is waiting on, which are few.
 */
export async function sweep(host: Host, client: Client, signal: AbortSignal): Promise<void> {
  const { records } = host;
  const busy = new Set<string>();
  const survey = (id: string) =>
    records.survey(id).catch(async (error: unknown) => {
      host.log('warn', messageOf(error), { launch: id });
      const isOver = (runId: string) => hasClosed(id, { id: runId, temporal: '' }).catch(() => false);
      await stopAll(host, placeOnHost(host, id), signal, isOver);
    });

  async function look(id: string, run: RunRecord): Promise<void> {
    // A helper may be waiting for this worker, and must not wait for Temporal too.
    if (run.credentials === 'managed' && run.plan && !run.isClosed) {
      const place = placeOf(host, await records.require(id));
      if (records.openRuns.get(id) === run) host.supervisors.warmUp(place.machine, agentctlFolder(place, run.id));
    }
    if (!(await hasClosed(id, run))) return;
    host.log('info', 'Stopping a launch whose workflow has closed', { launch: id });
    await closeAbandonedRun(host, id, run).finally(() => survey(id));
  }

  async function hasClosed(id: string, run: Pick<RunRecord, 'id' | 'temporal'>): Promise<boolean> {
    try {
      return (await client.workflow.getHandle(id, run.id).describe()).status.name !== 'RUNNING';
    } catch (error) {
      // Another server or namespace may know it well.
      if (error instanceof WorkflowNotFoundError) return run.temporal === host.temporal;
      throw error;
    }
  }

  for (const id of await records.ids()) if (!signal.aborted) await survey(id);
  records.noteSurveyed();
  await tidySpares(host).catch((error: unknown) => {
    host.log('warn', `The spares could not be tidied: ${messageOf(error)}`);
  });
  while (!signal.aborted) {
    const watched = host.jobs.watchedRuns();
    for (const [id, run] of records.openRuns) {
      if (busy.has(id) || watched.has(run.id)) continue;
      busy.add(id);
      void look(id, run)
        .catch((error: unknown) => {
          host.log('debug', 'The sweep will look again', { launch: id, error });
        })
        .finally(() => busy.delete(id));
    }
    await sleep(EVERY_MS, undefined, { signal }).catch(() => undefined);
  }
}
