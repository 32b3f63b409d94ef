import type { Stopped } from '../../agentctl/protocol.ts';
import type { LaunchRequest } from '../../contract/request.ts';
import { launchName } from '../../system/launch-name.ts';
import { settleAll } from '../../system/promises.ts';
import type { Waiter } from '../../system/waits.ts';
import type { Location, Locations } from '../machines/location.ts';
import type { Processes } from '../processes/processes.ts';
import { NOTHING_RAN } from '../processes/supervisor.ts';
import type { Proxies } from '../proxy/proxies.ts';
import { findRun, requestOf } from '../records/record.ts';
import type { RunKey, RunState } from '../records/run-state.ts';
import type { RecordStore } from '../records/store.ts';
import {
  agentSupervisorIdOf,
  checkedTurnOf,
  checkSupervisorIdOf,
  openTurnOf,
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
    const state = record && run && { runRecord: run, request: requestOf(record, run) };
    // The run's own agentctl comes last, because stopping it completes the log that they all share.
    const stopped = new Map<string, Stopped>();
    for (const supervisorId of [...(state ? turnSupervisorsOf(state) : []), runId])
      stopped.set(supervisorId, await stop(supervisorId));
    const all = [...stopped.values()];
    // The exit of a turn whose end is recorded would be counted twice.
    const turn = state && openTurnOf(state.runRecord);
    return {
      exits: { agent: state && turn ? stopped.get(agentSupervisorIdOf(state, turn))?.exits.agent : undefined },
      survivors: all.flatMap(({ survivors }) => survivors),
      tokens: all.flatMap(({ tokens }) => tokens),
    };
  };
  const stoppedOnHost = await stopAt(onHost);
  if (!record?.remote) return stoppedOnHost;
  if (!run || run.end) return NOTHING_RAN;
  // The proxy is closed beside the processes, and even if the machine cannot be reached.
  const mayHaveProcesses = run.plan && record.workspace?.state !== 'removed';
  const [stopped] = await settleAll([
    mayHaveProcesses ? stopAt(locations.of(record, waiter)) : NOTHING_RAN,
    proxies.close(launchName(id)),
  ]);
  return stopped;
}

/** The agentctls of the turns and the check that may be running, without the run's own. The earlier ones were stopped. */
function turnSupervisorsOf(state: Pick<RunState, 'runRecord'> & { request: LaunchRequest }): string[] {
  const { runRecord } = state;
  const checked = checkedTurnOf(runRecord);
  if (checked) return checked.verdict ? [] : [checkSupervisorIdOf(runRecord)];
  const open = openTurnOf(runRecord);
  const ids = open === undefined ? [] : [open, turnOf(runRecord)].map((turn) => agentSupervisorIdOf(state, turn));
  return [...new Set(ids)].filter((id) => id !== runRecord.id);
}
