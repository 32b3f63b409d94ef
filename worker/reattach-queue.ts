// To reattach to a run, a restarted worker has to replay its workflow. Among hundreds of agents that are still working, a
// run that has something to do must not wait for all those replays.
import type { Host } from '../host/host.ts';
import { lastRun, requestOf, type LaunchRecord } from '../host/records/record.ts';
import { agentSupervisorIdOf } from '../host/records/turns.ts';

/** The sweep has one round a second, and this many replays take about half of that second. */
export const MAX_REATTACHED_PER_ROUND = 10;

/** The runs of an earlier worker that only wait for their agents. */
export function createReattachQueue() {
  const queued = new Map<string, () => boolean>();
  return {
    add(runId: string, isAgentWorking: () => boolean): void {
      queued.set(runId, isAgentWorking);
    },
    /** Of these runs, returns each that is not queued or whose agent has ended, and the first few of the others. */
    takeDue<Entry extends { run: { id: string } }>(entries: Entry[]): Entry[] {
      let room = MAX_REATTACHED_PER_ROUND;
      const due = entries.filter(({ run }) => !queued.get(run.id)?.() || room-- > 0);
      for (const { run } of due) queued.delete(run.id);
      return due;
    },
  };
}

/** The agent's agentctl, if the launch is only waiting for its agent to exit. Undefined for an agent that can ask for permission. */
export function awaitedSupervisorOf(
  { locations, processes }: Pick<Host, 'locations' | 'processes'>,
  record: LaunchRecord,
) {
  const runRecord = lastRun(record);
  const request = requestOf(record, runRecord);
  const step = Object.values(runRecord.steps).at(-1);
  if (step?.name !== 'awaitAgent' || step.outcome || runRecord.isClosed || request.agent.permissions === 'ask')
    return undefined;
  return processes.supervisor(locations.of(record), agentSupervisorIdOf({ runRecord, request }));
}
