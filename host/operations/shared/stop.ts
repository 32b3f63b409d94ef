import { existsSync } from 'node:fs';
import { LaunchFailure } from '../../../contract/failure.ts';
import type { Home } from '../../../system/home.ts';
import type { Locations } from '../../machines/location.ts';
import type { Processes } from '../../processes/processes.ts';
import type { RecordStore } from '../../records/store.ts';
import { JOB_PREFIX, type Jobs } from '../../runtime/jobs.ts';
import { hasBegunWriting, removeWorkingFiles } from './operation.ts';

export interface StopDependencies {
  home: Home;
  records: Pick<RecordStore, 'read'>;
  jobs: Pick<Jobs, 'abort'>;
  locations: Pick<Locations, 'onHost'>;
  processes: Pick<Processes, 'stopAll'>;
}

/**
 * Stops the work of an operation's workflow, and the commands that it started. Returns false, and lets it finish, if it
 * has begun to write or to delete. `id` is the launch that it works on, if there is one.
 */
export async function stopOperation(
  dependencies: StopDependencies,
  { id, operationId, isRemoval }: { id: string | undefined; operationId: string; isRemoval: boolean },
) {
  const { home, records, jobs, locations, processes } = dependencies;
  const record = id !== undefined && isRemoval ? await records.read(id).catch(() => undefined) : undefined;
  if (record?.workspace?.state === 'removing') return false;
  if (id !== undefined && hasBegunWriting(home, { id, operationId })) return false;
  await jobs.abort(JOB_PREFIX.operation + operationId, new LaunchFailure('STOPPED', 'The operation was stopped.'));
  if (id === undefined) return true;
  // A removal has finished.
  if (!existsSync(home.launch(id))) return false;

  // An earlier worker may have started a command for it.
  const location = locations.onHost(id);
  await processes.stopAll(location, { shouldStop: (name) => Promise.resolve(name.startsWith(operationId)) });
  await removeWorkingFiles(location.machine, home, { id, operationId });
  return true;
}
