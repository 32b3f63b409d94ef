import type { LaunchRecord } from './record.ts';

/** What someone who builds on a launch's snapshot should know if its machine or its host was lost. */
export function describeLosses({ snapshot, unstoredRun, lateWork = [] }: LaunchRecord): string[] {
  const takenAt = snapshot?.checkpoint && new Date(snapshot.checkpoint.takenAt).toISOString();
  const isUnstored = unstoredRun && unstoredRun.snapshot === snapshot?.commit;
  return [
    ...(isUnstored
      ? [`What run ${unstoredRun.run} changed never reached the storage, and was lost with its host.`]
      : []),
    ...(takenAt ? [`The snapshot is a checkpoint of ${takenAt}, when the agent was still working.`] : []),
    ...lateWork.map(
      ({ host, ref }) =>
        `The host ${host} came back with work that the snapshot lacks. It is under ${ref} in ${snapshot?.repo ?? 'the snapshot store'}.`,
    ),
  ];
}
