import type { Stopped } from '../../agentctl/protocol.ts';
import { isChecked } from '../../contract/request.ts';
import { settleAll } from '../../system/promises.ts';
import type { Waiter } from '../../system/waits.ts';
import type { Location, Locations } from '../machines/location.ts';
import type { Processes } from '../processes/processes.ts';
import { NOTHING_RAN } from '../processes/supervisor.ts';
import type { Proxies } from '../proxy/proxies.ts';
import { findRun, requestOf, type LaunchRecord, type RunRecord } from '../records/record.ts';
import type { RunKey } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import {
  agentSupervisorIdOf,
  checkedTurnOf,
  checkSupervisorIdOf,
  runIdOfSupervisor,
  turnOf,
} from '../records/turns.ts';

export interface StopDependencies {
  records: Pick<RecordStore, 'read'>;
  locations: Locations;
  processes: Pick<Processes, 'supervisor' | 'stopAll'>;
  proxies: Pick<Proxies, 'close'>;
}

/** Ends every process of a run. A remote launch also has an agentctl on the worker's host, for the worker's own fetches. */
export async function stopProcesses(
  dependencies: StopDependencies,
  { id, runId }: RunKey,
  waiter: Waiter,
): Promise<Stopped> {
  const { records, locations, processes, proxies } = dependencies;
  const { signal } = waiter;
  const onHost = locations.onHost(id);
  const record = await records.read(id).catch(async (error: unknown) => {
    // The agent must be stopped even if the record cannot be read.
    await processes.stopAll(onHost, {
      signal,
      shouldStop: (name) => Promise.resolve(runIdOfSupervisor(name) === runId),
    });
    throw error;
  });
  const run = findRun(record, runId);
  const stopAt = async (location: Location): Promise<Stopped> => {
    const stop = (supervisorId: string) => processes.supervisor(location, supervisorId, signal).stop();
    const turnId = record && run && turnSupervisorOf(record, run);
    // This comes first, because stopping the run's own agentctl completes the log that the two share.
    const ofTurn = turnId === undefined ? NOTHING_RAN : await stop(turnId);
    const { exits, survivors, tokens } = await stop(runId);
    return {
      exits: { ...exits, ...ofTurn.exits },
      survivors: [...survivors, ...ofTurn.survivors],
      tokens: [...tokens, ...ofTurn.tokens],
    };
  };
  const stoppedOnHost = await stopAt(onHost);
  if (!record?.remote) return stoppedOnHost;
  if (!run || run.end) return NOTHING_RAN;
  // The proxy is closed beside the processes, and even if the machine cannot be reached.
  const mayHaveProcesses = run.plan && record.workspace?.state !== 'removed';
  const [stopped] = await settleAll([
    mayHaveProcesses ? stopAt(locations.of(record, waiter)) : NOTHING_RAN,
    proxies.close(id),
  ]);
  return stopped;
}

/** The agentctl of the turn or the check that may be running. Each earlier one was stopped before the next began. */
function turnSupervisorOf(record: LaunchRecord, runRecord: RunRecord): string | undefined {
  const request = requestOf(record, runRecord);
  if (!isChecked(request) || turnOf(runRecord) === 0) return undefined;
  const turn = checkedTurnOf(runRecord);
  return turn
    ? turn.verdict
      ? undefined
      : checkSupervisorIdOf(runRecord)
    : agentSupervisorIdOf({ runRecord, request });
}
